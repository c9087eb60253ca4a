"""Inspect this machine's CPUs, GPUs and memory, and manage child processes."""
