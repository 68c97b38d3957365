"""The policy file: reading it, applying it to a model, and writing one to start from."""
