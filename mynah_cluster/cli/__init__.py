"""The `mynah` command. Each module is a command, and imports its role only when it runs."""
