"""The router: it admits, queues, places and cancels requests, and keeps no lasting state."""
