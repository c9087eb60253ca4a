"""Locate the repository's data folders, in a checkout or in an installed wheel."""

from pathlib import Path


def folder(name: str) -> Path:
    beside_package = Path(__file__).parent.parent
    in_checkout = (beside_package / "pyproject.toml").is_file()
    return beside_package / name if in_checkout else beside_package / "mynah_cluster_data" / name
