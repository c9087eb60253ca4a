"""Build and run ONNX graphs: the reference back end, and the one for GPUs."""
