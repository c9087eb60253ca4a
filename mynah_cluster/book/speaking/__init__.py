"""Speak units on a cluster, over HTTP.

With no `--url` that is a private cluster, so both ways run the same code and give the same audio.
"""
