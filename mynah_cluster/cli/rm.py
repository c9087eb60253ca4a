"""Delete models' downloads and conversions. Your own files and cloned voices are never deleted."""

import dataclasses
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from mynah_cluster.table import add_json_flag, format_size, print_json

if TYPE_CHECKING:
    from mynah_cluster.engines.storage.removal import Removal


def add_arguments(parser: ArgumentParser) -> None:
    text = "a name or a path from `mynah models --downloaded`"
    parser.add_argument("models", nargs="+", metavar="MODEL", help=text)
    text = "also delete its files in the hub's cache that another program may have downloaded"
    parser.add_argument("--shared", action="store_true", help=text)
    add_report_flags(parser)


def run(arguments: Namespace) -> None:
    from mynah_cluster.engines.storage import removal

    done = removal.remove(arguments.models, shared=arguments.shared, dry_run=arguments.dry_run)
    report(dataclasses.replace(done, in_use=[]), arguments)


def add_report_flags(parser: ArgumentParser) -> None:
    parser.add_argument("-n", "--dry-run", action="store_true", help="only say what would go")
    add_json_flag(parser)


def report(done: "Removal", arguments: Namespace, conversions: str = "conversions") -> None:
    if arguments.json:
        print_json(dry_run=arguments.dry_run, **dataclasses.asdict(done))
        return
    sizes = {"downloads": done.downloaded_bytes, conversions: done.converted_bytes}
    freed = " and ".join(f"{format_size(size)} of {kind}" for kind, size in sizes.items() if size)
    if freed:
        print(f"{'Would delete' if arguments.dry_run else 'Deleted'} {freed}.")
        for name in done.models:
            print(f"  {name}")
    elif done.models:
        print(f"No room to free: other models need the same files as {', '.join(done.models)}.")
    else:
        print("Nothing to delete.")
    if done.in_use:
        print(f"In use, and left alone: {', '.join(done.in_use)}")
    if done.shared_bytes:
        print(
            f"{format_size(done.shared_bytes)} stay in the hub's cache, since another program "
            "may have downloaded them. `mynah rm --shared MODEL` deletes them too."
        )
