"""Ask the server on this host whether it can serve. Exits with 1 if it cannot."""

import http.client
import json
from argparse import ArgumentParser, Namespace
from contextlib import closing

from mynah_cluster.config import sources
from mynah_cluster.config.declaration import settings_of
from mynah_cluster.config.flags import add_flag
from mynah_cluster.config.settings import Config
from mynah_cluster.errors import MynahError, Problems, first_line, quoted

_TIMEOUT_SECONDS = 5
_MAX_REPLY_BYTES = 16 << 20


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "The address comes from the same variables and file as that of `mynah serve`."
    text = f"the server's TOML file (default: {sources.FILE_VARIABLE})"
    parser.add_argument("--config", metavar="FILE", help=text)
    for name in ("host", "port"):
        add_flag(parser, settings_of(Config)[name])


def run(arguments: Namespace) -> None:
    # A running server is no less healthy for a mistake that was made in its file since.
    problems = Problems()
    config = sources.load("serve", vars(arguments), problems)
    if config.invalid & {"host", "port"}:
        problems.raise_all()
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(config.host, config.host)
    where = f"{host} port {config.port}"
    try:
        with closing(http.client.HTTPConnection(host, config.port, _TIMEOUT_SECONDS)) as client:
            # --allowed-hosts always admits this name, and need not list that of --host.
            client.request("GET", "/health", headers={"Host": "localhost"})
            response = client.getresponse()
            status = json.loads(response.read(_MAX_REPLY_BYTES))["status"]
    except (OSError, UnicodeError, http.client.HTTPException) as error:
        raise MynahError(f"no server answers on {where}: {first_line(error)}") from None
    except (ValueError, LookupError, TypeError):
        raise MynahError(f"{where} gave HTTP {response.status}, and no health report") from None
    if response.status != 200:
        raise MynahError(f"the server on {where} is {quoted(status)}")
    print(status)
