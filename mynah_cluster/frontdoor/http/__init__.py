"""The HTTP routes, with a module for each resource or vendor."""
