"""The ONNX exporter. `export.py` has its public functions, and `kinds.py` its match on the kind."""
