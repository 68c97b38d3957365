"""The SQL exporter. `export.py` has its public function, and `kinds.py` its match on the kind."""
