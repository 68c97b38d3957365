"""The parts of an answer that depend on the kind of model, with a builder for each kind."""
