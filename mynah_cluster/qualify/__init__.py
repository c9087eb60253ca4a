"""Instruments that measure a host."""
