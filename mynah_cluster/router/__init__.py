"""The router admits, queues, places and cancels. It keeps nothing that a restart would lose."""
