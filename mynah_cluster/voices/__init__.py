"""Cloned voices: their names, their samples, their store, and how a request finds one."""
