"""Records to batches to answers; the model folder; metrics."""
