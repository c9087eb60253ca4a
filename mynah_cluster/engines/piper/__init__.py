"""Piper voices: VITS models, each published as one ONNX graph, which we cut up to stream it."""
