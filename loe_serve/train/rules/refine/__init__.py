"""Refinement: simulated annealing over whole rule sets, scored as they would be served."""
