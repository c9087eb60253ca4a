"""ASGI middleware around Falcon: request ids and logging, API keys and CORS, and limits."""
