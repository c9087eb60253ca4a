"""Tell our downloads from other programs' in the hub's cache, which they share, and delete them."""

import hashlib
import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from huggingface_hub import DeleteCacheStrategy, constants

from mynah_cluster.engines import cache

_RECEIPTS = ".downloads-1"  # an empty file for each download. The number is the format's


def mark_as_ours(file: Path) -> None:
    with suppress(OSError):  # the file then counts as another program's
        (receipt := _receipt(file)).parent.mkdir(parents=True, exist_ok=True)
        receipt.touch()


def is_ours(file: Path) -> bool:
    return _receipt(file).exists()


def size_of(files: Iterable[Path]) -> int:
    """Return the files' bytes. Several revisions of a file may be links to one blob."""
    return sum(blob.stat().st_size for blob in {file.resolve() for file in files})


def deletion(files: Collection[Path]) -> DeleteCacheStrategy:
    """Plan to delete files of snapshots, and those of their blobs that no other file links to.

    The client's own planner leaves out a whole repository if its `main` names a commit of which
    nothing is downloaded, and one request for a missing file can cause that.
    """
    root, blobs = Path(constants.HF_HUB_CACHE), set[Path]()
    for repo in {root / file.relative_to(root).parts[0] for file in files}:
        links = {path for path in (repo / "snapshots").rglob("*") if path.is_symlink()}
        unused = {*map(_target, links.intersection(files))} - {*map(_target, links - {*files})}
        blobs |= {blob for blob in unused if blob.parent == Path(os.path.normpath(repo), "blobs")}
    copies = [file for file in files if not file.is_symlink()]  # where links are not supported
    none = frozenset[Path]()
    return DeleteCacheStrategy(
        size_of([*blobs, *copies]), frozenset(blobs), none, none, none, frozenset(files), root
    )


def delete(plan: DeleteCacheStrategy) -> None:
    receipts = list(map(_receipt, plan.files))
    plan.execute()
    for receipt in receipts:
        receipt.unlink(missing_ok=True)


def _target(link: Path) -> Path:
    return Path(os.path.normpath(link.parent / link.readlink()))


def _receipt(file: Path) -> Path:
    """Name a file's receipt. It stops matching if the file is deleted and downloaded again."""
    identity = bytes(file.parent.resolve() / file.name) + b" %d" % file.stat().st_mtime
    return cache.root() / _RECEIPTS / hashlib.sha256(identity).hexdigest()[:32]
