"""Takes events in, and owns the event store, the directory and the datasets."""
