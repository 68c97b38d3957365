"""Training: the scikit-learn estimators, and the learning of leagues and rule sets."""
