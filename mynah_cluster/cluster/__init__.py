"""A whole cluster on one host: its shape, its processes and their supervision."""
