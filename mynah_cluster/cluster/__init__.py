"""The processes of one host: how many there are, where they run, and their supervision."""
