"""Building and running ONNX graphs, for every engine."""
