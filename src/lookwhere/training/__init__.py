"""The one loop, its recipe, checkpoints and calibration."""
