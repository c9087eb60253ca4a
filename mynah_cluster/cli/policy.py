"""The flags that set the front door's policy."""

import logging
import os
import re
import socket
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import get_args

from mynah_cluster import catalog
from mynah_cluster.catalog import ModelCard, folded
from mynah_cluster.cli.options import add_data_dir, add_text_options, pronunciations
from mynah_cluster.cluster.listener import is_loopback, listen, url_of
from mynah_cluster.config.policy import AccessRules, Policy, PublicLists
from mynah_cluster.errors import ConfigError, Problems, RequestError, quoted
from mynah_cluster.paths import expanded
from mynah_cluster.text import files
from mynah_cluster.voices import resolve, samples, store

_ORIGIN = re.compile(r"\*|[a-z][a-z0-9+.-]*://[^/\s*]+")
_DEFAULT_PORT = re.compile(r"^(http://.*):80$|^(https://.*):443$")  # which browsers leave out
_KEY = re.compile(r"[!-~]+")
_KEY_VARIABLE = "MYNAH_API_KEY"

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    add = (voices := parser.add_argument_group("voices and text")).add_argument
    add_data_dir(voices)
    add(
        "--clone-seconds",
        type=float,
        default=samples.DEFAULT_SECONDS,
        metavar="S",
        help=f"how much of a recording is used, up to {samples.LONGEST_SECONDS} (%(default)g)",
    )
    add(
        "--max-voices",
        type=int,
        default=store.DEFAULT_MAX_VOICES,
        metavar="N",
        help="cloned ones; 0 turns uploads off (%(default)s)",
    )
    for kind, example in {"voice": "alloy=marius", "model": "tts-1-hd=pocket/french"}.items():
        text = f"as in {example}; repeat it for several"
        add(f"--{kind}-alias", action="append", default=[], metavar="NAME=TARGET", help=text)
    add_text_options(voices)

    add = parser.add_argument_group("access").add_argument
    add("--api-key-file", metavar="FILE", help="a key on each line; MYNAH_API_KEY gives one too")
    add(
        "--public-lists",
        nargs="?",
        const="presets",
        choices=get_args(PublicLists),
        help="list models and voices without a key, for Open WebUI; `all` adds cloned voices",
    )
    add("--allow-no-key", action="store_true", help="listen beyond loopback without any key")
    add(
        "--cors-origin",
        action="append",
        default=[],
        metavar="ORIGIN",
        help="a site whose pages may call, or *; repeat it for several",
    )
    add(
        "--client-timeout",
        type=float,
        default=Policy().client_timeout,
        metavar="SECONDS",
        help="drop a client that neither sends nor reads for this long (%(default)g)",
    )
    add("--quiet", action="store_true", help="log only those requests that we fail")
    add("--log-text", action="store_true", help="log what each request says")
    add(
        "--wyoming-port",
        type=int,
        metavar="PORT",
        help="also speak Wyoming, for Home Assistant (usually 10200); it has no authentication",
    )
    add("--wyoming-host", metavar="HOST", help="the address for that port, if not --host")


def read(arguments: Namespace) -> Policy:
    """Raises ConfigError with every problem."""
    from mynah_cluster.synthesis.schema import LONGEST_SEGMENT_PAUSE

    problems = Problems()
    with problems:
        keys = _keys(arguments.api_key_file)
    with problems:
        origins = _origins(arguments.cors_origin)
    with problems:
        models = _aliases("--model-alias", arguments.model_alias)
    with problems:
        voices = _aliases("--voice-alias", arguments.voice_alias)
    with problems:
        respellings = pronunciations(arguments)
    for flag, value, low, high in (
        (
            "--clone-seconds",
            arguments.clone_seconds,
            samples.SHORTEST_SECONDS,
            samples.LONGEST_SECONDS,
        ),
        ("--client-timeout", arguments.client_timeout, 1, 86_400),
        ("--max-voices", arguments.max_voices, 0, 100_000),
        ("--segment-pause", arguments.segment_pause or 0, 0, LONGEST_SEGMENT_PAUSE),
    ):
        if not low <= value <= high:
            problems.add(f"{flag} must be from {low} to {high}, not {value:g}")
    if os.path.isfile(data_dir := store.data_folder(arguments.data_dir)):  # noqa: PTH113
        problems.add(f"--data-dir must be a folder, and {data_dir} is a file")
    problems.raise_all()
    return Policy(
        data_dir=str(data_dir),
        access=AccessRules(keys=keys, public_lists=arguments.public_lists, origins=origins),
        aliases=resolve.Aliases(models, voices),
        pronunciations=respellings,
        segment_pause=arguments.segment_pause or 0.0,
        clone_seconds=arguments.clone_seconds,
        max_voices=arguments.max_voices,
        client_timeout=arguments.client_timeout,
        quiet=arguments.quiet,
        log_text=arguments.log_text,
    )


def listen_for_wyoming(arguments: Namespace) -> socket.socket | None:
    if arguments.wyoming_port is None:
        if arguments.wyoming_host is not None:
            raise ConfigError("--wyoming-host needs --wyoming-port")
        return None
    host = arguments.wyoming_host or arguments.host
    patience = arguments.client_timeout if 0 < arguments.client_timeout <= 86_400 else 60
    return listen(host, arguments.wyoming_port, patience, "--wyoming-port")


def warn_of_wyoming(listener: socket.socket | None) -> None:
    if listener:
        log.warning(
            "Wyoming at %s has no authentication: %s can use every voice, without an API key",
            url_of(listener, "tcp"),
            "any program on this host" if is_loopback(listener) else "anyone who reaches that port",
        )


def has_key(arguments: Namespace) -> bool:
    return arguments.api_key_file is not None or bool(os.environ.get(_KEY_VARIABLE, "").strip())


def check_aliases(policy: Policy, cards: Sequence[ModelCard]) -> None:
    problems = Problems()
    for name, target in policy.aliases.models.items():
        try:
            catalog.named(cards, target)
        except RequestError as error:
            problems.add(f"--model-alias {name}: {error}")
    for name, target in policy.aliases.voices.items():
        try:
            resolve.speaker_for(
                cards, store.VoiceStore(store.data_folder(policy.data_dir)), voice=target
            )
        except RequestError as error:
            # Only a warning, or deleting a voice would keep the server from starting again.
            log.warning("--voice-alias %s fails until its voice exists: %s", name, error)
    problems.raise_all()


def _keys(file: str | None) -> tuple[str, ...]:
    found = {_KEY_VARIABLE: os.environ.get(_KEY_VARIABLE, "").strip()}
    if file is not None:
        text = files.read_settings(expanded(file), f"--api-key-file {file}")
        lines = enumerate((re.split(r"(?:^|\s)#", x)[0].strip() for x in text.splitlines()), 1)
        if not (in_file := {f"{file}, line {number}": key for number, key in lines if key}):
            raise ConfigError(f"--api-key-file {file} holds no key")
        found |= in_file
    # The message names the place alone, so that no key reaches a log.
    if bad := [place for place, key in found.items() if key and not _KEY.fullmatch(key)]:
        raise ConfigError(*(f"{place}: a key must be ASCII with no spaces" for place in bad))
    return tuple(filter(None, found.values()))


def _origins(given: Sequence[str]) -> tuple[str, ...]:
    origins = [each.strip().rstrip("/").lower() for item in given for each in item.split(",")]
    if bad := [origin for origin in origins if not _ORIGIN.fullmatch(origin)]:
        raise ConfigError(
            *(f"--cors-origin must look like https://app.example.org, not {quoted(b)}" for b in bad)
        )
    return tuple(_DEFAULT_PORT.sub(r"\1\2", origin) for origin in origins)


def _aliases(flag: str, given: Sequence[str]) -> dict[str, str]:
    aliases: dict[str, str] = {}
    for item in given:
        name, _, target = map(str.strip, item.partition("="))
        if not (name and target):
            raise ConfigError(f"{flag} must look like NAME=TARGET, not {quoted(item)}")
        if aliases.setdefault(folded(name), target) != target:
            raise ConfigError(f"{flag} gives {quoted(name)} two targets")
    return aliases
