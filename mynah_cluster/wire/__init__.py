"""The messages between processes, their codec, and the sockets that carry them."""
