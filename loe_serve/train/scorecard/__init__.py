"""Learns a points scorecard. `learner.py` runs the steps, and is the place to start.

1. `additive/prebins.py` cuts each feature into a few dozen *prebins* at round thresholds.
2. `additive/teacher.py` fits a smooth model with an effect for every prebin. Its probabilities, the
   *soft labels*, carry the risk without most of the luck in the outcomes.
3. `shapes.py` decides whether each number's risk rises, falls or turns once.
4. `binning.py` merges prebins into bins and drops features, each time choosing the step that keeps
   the card closest to the soft labels, until it fits the limits.
5. `routing.py` looks for groups of applicants who need a card of their own.
6. `points.py` rounds the effects to points.
"""
