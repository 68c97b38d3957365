"""The one representation of a model, its evaluation and its file. Needs numpy and protobuf only."""
