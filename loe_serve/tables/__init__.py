"""Users' files to typed columns. Import from the submodules: only some of them load pyarrow."""
