"""Piper voices: VITS models, each published as one ONNX graph, which we split to stream it."""
