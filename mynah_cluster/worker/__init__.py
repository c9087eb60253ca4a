"""A worker owns one replica of one model, and steps its streams in batches."""
