"""Learning: the league, its surrogates, the rules and the scikit-learn estimators."""
