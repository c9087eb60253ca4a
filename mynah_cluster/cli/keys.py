"""Make a key pair, for a router or for a host that joins one."""

import re
from argparse import ArgumentParser, Namespace

from mynah_cluster.errors import ConfigError, quoted
from mynah_cluster.paths import expanded
from mynah_cluster.wire import keys


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", help="the name of the two files, such as router or tts2")
    text = "where to write them (default: the current folder)"
    parser.add_argument("--dir", default=".", metavar="FOLDER", help=text)


def run(arguments: Namespace) -> None:
    if not re.fullmatch(r"\w[\w.-]{0,100}", arguments.name):
        raise ConfigError(f"{quoted(arguments.name)} is not a plain name; a folder goes in --dir")
    public, secret = keys.create(expanded(arguments.dir), arguments.name)
    print(f"{secret}  stays on its host, as --key")
    print(f"{public}  a host's goes in the router's --allow folder; the router's is --router-key")
