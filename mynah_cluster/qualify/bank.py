"""The text bank that every measurement speaks. Any slice has about the same mix of lengths."""

import hashlib

from mynah_cluster import shipped

TEXTS = tuple((shipped.folder("loadtest") / "texts.txt").read_text("utf-8").splitlines())
HASH = hashlib.sha256("\n".join(TEXTS).encode()).hexdigest()[:12]
