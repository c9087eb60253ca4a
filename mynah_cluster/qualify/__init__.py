"""Benchmarks, soak tests and checks that qualify a host or a model."""
