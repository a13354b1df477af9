"""What everything shares: records, settings, graphs, the batch, errors and the cache."""
