"""The text of `mynah --version`, which tells two builds of one version apart."""

import hashlib
from pathlib import Path

from mynah_cluster import __version__, shipped

_DIGITS = 12


def describe() -> str:
    package = Path(__file__).parent.parent
    digest = build_digest(package, shipped.folder("configs"), shipped.folder("loadtest"))
    return f"mynah {__version__} (build {digest})"


def build_digest(*folders: Path) -> str:
    """Hash the names and contents of the folders' files, so a checkout and its wheel agree."""
    digest = hashlib.sha256()
    for folder in folders:
        for path in sorted(filter(Path.is_file, folder.rglob("*"))):
            name = path.relative_to(folder.parent)
            if not any(part.startswith((".", "__pycache__")) for part in name.parts):
                digest.update(bytes(name) + b"\0" + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:_DIGITS]
