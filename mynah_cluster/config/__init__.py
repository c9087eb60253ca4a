"""Every setting of the cluster, each declared once.

`settings` is the table. From it `flags` makes the command line, `sources` reads flags, environment
variables and a file into a typed `Config`, and `reference` writes docs/settings.md.
"""
