"""The back end for GPUs: f16 graphs on ONNX Runtime's CUDA provider, or its CPU one in tests."""
