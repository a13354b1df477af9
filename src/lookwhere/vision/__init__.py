"""Frozen vision models: encoders, pooling inside boxes and the detector."""
