"""A self-hosted, streaming, OpenAI-compatible text-to-speech cluster."""

import os

__version__ = "0.1.0"

# ONNX Runtime reports usage to its maker unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
