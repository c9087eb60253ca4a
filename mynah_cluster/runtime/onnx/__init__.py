"""Building and running ONNX graphs: the reference back end, and the one for GPUs."""
