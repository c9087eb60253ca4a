"""The models, each behind the same seam."""
