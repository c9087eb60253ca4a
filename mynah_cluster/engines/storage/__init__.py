"""What models take on disk, which of them are in use, and how they are deleted."""
