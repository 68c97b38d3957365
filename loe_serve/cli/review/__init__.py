"""Commands that examine a model."""
