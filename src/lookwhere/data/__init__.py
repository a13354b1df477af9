"""One reader a format, splits, photo loading and checks."""
