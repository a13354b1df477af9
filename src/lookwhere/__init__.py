"""Visual question answering that shows where it looked."""
