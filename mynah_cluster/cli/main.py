"""Parse the command line, run a command, and turn a failure into one message and an exit code."""

import argparse
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from mynah_cluster import logs
from mynah_cluster.errors import MynahError

# Each is a module of this package, whose docstring is the command's help.
_COMMANDS = (
    *("serve", "say", "book", "voices", "models", "pull", "rm", "prune", "config", "gpu"),
    *("health", "doctor", "verify", "profile", "bench", "soak", "qualify"),
    *("router", "workers", "frontdoor", "keys"),
)

log = logging.getLogger(__name__)


class _PrintVersion(argparse.Action):
    """Like argparse's `version` action, but hashes the package only when the flag is given."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from mynah_cluster.cli import version

        print(version.describe())
        parser.exit()


def build_parser(commands: Sequence[str] = _COMMANDS) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("mynah", description="A streaming text-to-speech cluster.")
    text = "print the version and a digest of this build's files"
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help=text)
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in commands:
        module = import_module(f"{__package__}.{name}")
        subparser = subparsers.add_parser(name, help=module.__doc__, description=module.__doc__)
        subparser.set_defaults(run=module.run)
        module.add_arguments(subparser)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    # Import only the command that runs, so that `say` loads none of the server's code.
    first = words[0] if words else ""
    commands = [first] if first in _COMMANDS else [] if first == "--version" else _COMMANDS
    arguments = build_parser(commands).parse_args(words)

    logs.configure("mynah")
    if isinstance(sys.stdout, io.TextIOWrapper):  # the locale may lack a voice name's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    # Unwind on these as on Ctrl-C, so that no partial file or child is left.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        code: int | None = arguments.run(arguments)
        sys.stdout.flush()
    except MynahError as error:
        log.error("%s", error)
        return error.exit_code
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the exit's flush fails
        return 128 + signal.SIGPIPE
    return code or 0
