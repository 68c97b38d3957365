"""Builds training samples without going through an estimator."""

import numpy as np

from loe_serve.lending.policy.config import PolicyConfig
from loe_serve.train.dataset import class_sample, read_features


def sample_of(frame, y, special_values=None, weights=None):
    """Convert a frame and its class labels to the `Sample` that the training code works on."""
    columns = read_features(
        {n: np.asarray(frame[n]) for n in frame}, special_values, (), PolicyConfig()
    )
    labels, positions = np.unique(y, return_inverse=True)
    weights = np.ones(len(y)) if weights is None else weights
    return class_sample(columns, labels, positions, weights, "outcome", None)
