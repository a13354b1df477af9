"""Masking, direct and indirect supervision, and guiding a model that is not ours."""
