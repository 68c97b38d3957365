"""Commands that make, show and change a model."""
