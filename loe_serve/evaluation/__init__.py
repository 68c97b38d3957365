"""Measures of a model on labelled rows, as typed results. Nothing here renders them."""
