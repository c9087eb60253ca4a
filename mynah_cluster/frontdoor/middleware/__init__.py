"""ASGI middleware around Falcon: request ids and logging, hosts, keys and CORS, and limits."""
