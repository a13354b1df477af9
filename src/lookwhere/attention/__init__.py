"""Packed sequences, the one attention layer, sites and guides."""
