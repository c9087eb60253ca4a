"""The worker: it holds one replica of one model, and steps its streams in batches."""
