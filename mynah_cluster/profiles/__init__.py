"""Profiles: a kind of host, a model, a shape, and the load that they were measured to hold."""
