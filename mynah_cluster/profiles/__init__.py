"""A profile names a host class, a model, a shape, and the load that the shape has earned."""
