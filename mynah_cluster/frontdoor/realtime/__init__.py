"""Protocols that stream text in: one connection driver, and a dialect for each protocol."""
