"""Encode and time-stretch output audio, and decode the clips that voices are cloned from."""
