"""Parse the command line, run a command, and turn a failure into one message and an exit code."""

import argparse
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence

from mynah_cluster import __version__, logs
from mynah_cluster.cli import (
    bench,
    doctor,
    frontdoor,
    keys,
    models,
    profile,
    pull,
    qualify,
    router,
    say,
    serve,
    soak,
    verify,
    voices,
    workers,
)
from mynah_cluster.errors import MynahError

_COMMANDS = {
    module.__name__.rpartition(".")[2]: module
    for module in (
        *(serve, say, voices, models, pull),
        *(doctor, verify, profile, bench, soak, qualify),
        *(router, workers, frontdoor, keys),
    )
}

log = logging.getLogger(__name__)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("mynah", description="A streaming text-to-speech cluster.")
    parser.add_argument("--version", action="version", version=f"mynah {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        summary = module.__doc__ or ""
        module.add_arguments(commands.add_parser(name, help=summary, description=summary))
    arguments = parser.parse_args(argv)

    logs.configure("mynah", getattr(arguments, "log_format", "text"))
    if isinstance(sys.stdout, io.TextIOWrapper):  # a voice's name may be beyond the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    # Unwind on these as on Ctrl-C, so that no partial file or child is left.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        code: int | None = _COMMANDS[arguments.command].run(arguments)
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
