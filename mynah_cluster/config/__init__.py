"""Every setting of the cluster, each declared once."""
