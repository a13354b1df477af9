"""One file a backbone, and the answer heads."""
