"""What this machine offers a process: its CPUs, and children that end with it."""
