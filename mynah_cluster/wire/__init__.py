"""Every message between the roles, its codec, and the sockets that carry it."""
