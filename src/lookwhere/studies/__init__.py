"""Grids of runs, controls, grounding and tables."""
