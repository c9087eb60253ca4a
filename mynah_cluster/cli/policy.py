"""Build the front door's policy from its settings, and open the Wyoming port."""

import logging
import os
import re
import socket
from collections.abc import Sequence
from dataclasses import replace

from mynah_cluster import catalog
from mynah_cluster.catalog import ModelCard, folded
from mynah_cluster.cli.options import pronunciations
from mynah_cluster.cluster.listener import is_loopback, listen, url_of
from mynah_cluster.config.declaration import values
from mynah_cluster.config.policy import AccessRules, Policy
from mynah_cluster.config.settings import API_KEY_VARIABLE, Config, FrontDoorConfig
from mynah_cluster.errors import ConfigError, Problems, RequestError, quoted
from mynah_cluster.paths import expanded
from mynah_cluster.text import files
from mynah_cluster.voices import resolve, store

_ORIGIN = re.compile(r"\*|[a-z][a-z0-9+.-]*://[^/\s*]+")
_DEFAULT_PORT = re.compile(r"^(http://.*):80$|^(https://.*):443$")  # which browsers leave out
_KEY = re.compile(r"[!-~]+")

log = logging.getLogger(__name__)


def read(config: Config) -> Policy:
    """Parse the keys, origins, aliases and pronunciations. Raises with every problem."""
    problems = Problems()
    with problems:
        keys = _keys(config.label("api_key_file"), config.api_key_file)
    with problems:
        origins = _origins(config.label("cors_origin"), config.cors_origin)
    with problems:
        models = _aliases(config.label("model_alias"), config.model_alias)
    with problems:
        voices = _aliases(config.label("voice_alias"), config.voice_alias)
    with problems:
        respellings = pronunciations(config)
    if os.path.isfile(data_dir := store.data_folder(config.data_dir)):  # noqa: PTH113
        problems.add(f"{config.label('data_dir')} must be a folder, and {data_dir} is a file")
    problems.raise_all()
    public_lists = None if config.public_lists == "off" else config.public_lists
    return Policy(
        **values(replace(config, data_dir=str(data_dir)), FrontDoorConfig),
        access=AccessRules(keys=keys, public_lists=public_lists, origins=origins),
        aliases=resolve.Aliases(models, voices),
        pronunciations=respellings,
    )


def listen_for_wyoming(config: Config) -> socket.socket | None:
    config.require_valid("host", "wyoming_host", "wyoming_port")
    port_label = config.label("wyoming_port")
    if config.wyoming_port is None:
        if config.wyoming_host is not None:
            raise ConfigError(f"{config.label('wyoming_host')} needs {port_label}")
        return None
    host = config.wyoming_host or config.host
    return listen(host, config.wyoming_port, config.client_timeout, port_label)


def warn_of_wyoming(listener: socket.socket | None) -> None:
    if listener:
        log.warning(
            "Wyoming at %s has no authentication: %s can use every voice, without an API key",
            url_of(listener, "tcp"),
            "any program on this host" if is_loopback(listener) else "anyone who reaches that port",
        )


def has_key(config: Config) -> bool:
    return config.api_key_file is not None or bool(os.environ.get(API_KEY_VARIABLE, "").strip())


def check_aliases(policy: Policy, cards: Sequence[ModelCard]) -> None:
    """Refuse a model alias whose target is not served, and warn of such a voice alias."""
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


def _keys(label: str, file: str | None) -> tuple[str, ...]:
    found = {API_KEY_VARIABLE: os.environ.get(API_KEY_VARIABLE, "").strip()}
    if file is not None:
        text = files.read_settings(expanded(file), f"{label} {file}")
        lines = enumerate((re.split(r"(?:^|\s)#", x)[0].strip() for x in text.splitlines()), 1)
        if not (in_file := {f"{file}, line {number}": key for number, key in lines if key}):
            raise ConfigError(f"{label} {file} holds no key")
        found |= in_file
    # The message names only the place, so that no key reaches a log.
    if bad := [place for place, key in found.items() if key and not _KEY.fullmatch(key)]:
        raise ConfigError(*(f"{place}: a key must be ASCII with no spaces" for place in bad))
    return tuple(filter(None, found.values()))


def _origins(label: str, given: Sequence[str]) -> tuple[str, ...]:
    origins = [each.strip().rstrip("/").lower() for item in given for each in item.split(",")]
    if bad := [origin for origin in origins if not _ORIGIN.fullmatch(origin)]:
        raise ConfigError(
            *(f"{label} must look like https://app.example.org, not {quoted(b)}" for b in bad)
        )
    return tuple(_DEFAULT_PORT.sub(r"\1\2", origin) for origin in origins)


def _aliases(label: str, given: Sequence[str]) -> dict[str, str]:
    aliases: dict[str, str] = {}
    for item in given:
        name, _, target = map(str.strip, item.partition("="))
        if not (name and target):
            raise ConfigError(f"{label} must look like NAME=TARGET, not {quoted(item)}")
        if aliases.setdefault(folded(name), target) != target:
            raise ConfigError(f"{label} gives {quoted(name)} two targets")
    return aliases
