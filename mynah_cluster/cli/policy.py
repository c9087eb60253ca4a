"""Build the front door's policy from its settings, and open and announce the Wyoming port."""

import logging
import os
import re
import socket
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace

from mynah_cluster import catalog
from mynah_cluster.catalog import ModelCard, folded
from mynah_cluster.cli.options import pronunciations
from mynah_cluster.cluster.listener import is_loopback, listen, url_of
from mynah_cluster.config import key_file
from mynah_cluster.config.declaration import values
from mynah_cluster.config.policy import AccessRules, Grant, Policy
from mynah_cluster.config.settings import API_KEY_VARIABLE, Config, FrontDoorConfig
from mynah_cluster.errors import ConfigError, Problems, RequestError, quoted
from mynah_cluster.paths import expanded
from mynah_cluster.text import files
from mynah_cluster.text.pronunciations import only_in_ipa
from mynah_cluster.voices import resolve, store

_ORIGIN = re.compile(r"\*|[a-z][a-z0-9+.-]*://[^/\s*]+")
_DEFAULT_PORT = re.compile(r"^(http://.*):80$|^(https://.*):443$")  # which browsers leave out
_HOST_NAME = re.compile(r"(?P<name>(?:\*\.)?[\w-]+(?:\.[\w-]+)*)\.?(?::\d+)?")
_IPV6_ADDRESS = re.compile(r"\[?[\da-f]*:[\da-f]*:[\da-f:.\]]*")

log = logging.getLogger(__name__)


def read(config: Config) -> Policy:
    """Parse the keys, origins, hosts, aliases and pronunciations. Raises with every problem."""
    problems = Problems()
    with problems:
        grants = _keys(config.label("api_key_file"), config.api_key_file)
    with problems:
        hosts = _hosts(config.label("allowed_hosts"), config.allowed_hosts)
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
        access=AccessRules(
            keys=tuple(grants),
            grants=grants,
            public_lists=public_lists,
            origins=origins,
            hosts=hosts,
        ),
        aliases=resolve.Aliases(models, voices),
        pronunciations=respellings,
    )


def listen_for_wyoming(config: Config) -> socket.socket | None:
    config.require_valid("host", "wyoming_host", "wyoming_port")
    port_label = config.label("wyoming_port")
    if config.zeroconf_name is not None and not config.zeroconf:
        log.warning("%s announces nothing without --zeroconf", config.label("zeroconf_name"))
    if config.wyoming_port is None:
        if config.wyoming_host is not None:
            raise ConfigError(f"{config.label('wyoming_host')} needs {port_label}")
        if config.zeroconf:
            raise ConfigError(f"{config.label('zeroconf')} needs {port_label}")
        return None
    if config.zeroconf_name is not None:
        from mynah_cluster.cluster import discovery

        discovery.check_name(config.zeroconf_name, config.label("zeroconf_name"))
    host = config.wyoming_host or config.host
    listener = listen(host, config.wyoming_port, config.client_timeout, port_label)
    if config.zeroconf and is_loopback(listener):
        listener.close()
        raise ConfigError(
            f"{config.label('zeroconf')} would announce a port that only this host can reach; "
            f"give {config.label('wyoming_host')} an address on the network, or 0.0.0.0"
        )
    return listener


def announcing(config: Config, listener: socket.socket | None) -> AbstractContextManager[None]:
    """Announce the Wyoming port within a `with` block, if the settings ask for that."""
    if listener is None or not config.zeroconf:
        return nullcontext()
    from mynah_cluster.cluster import discovery

    return discovery.announced(listener, config.zeroconf_name)


def warn_of_wyoming(listener: socket.socket | None) -> None:
    if listener:
        log.warning(
            "Wyoming at %s has no authentication: %s can use every voice, without an API key",
            url_of(listener, "tcp"),
            "any program on this host" if is_loopback(listener) else "anyone who reaches that port",
        )


def has_key(config: Config) -> bool:
    return config.api_key_file is not None or bool(os.environ.get(API_KEY_VARIABLE, "").strip())


def may_be_a_key(file: str) -> bool:
    """Return whether a key file's name must not be shown: `--api-key KEY` parses as that flag."""
    return "/" not in file and not os.path.lexists(expanded(file))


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


def warn_of_ipa(policy: Policy, cards: Sequence[ModelCard]) -> None:
    """Warn of entries that some model will refuse. Other requests to it are still served."""
    unable = [card.name for card in cards if not card.phonemes]
    if unable and (words := only_in_ipa(policy.pronunciations)):
        log.warning(
            "%s takes no phonemes, and will refuse a text with a word that --pronunciations gives "
            "only in IPA, such as %s; add a respelling after the IPA",
            *(" or ".join(unable), quoted(words[0])),
        )


def _keys(label: str, file: str | None) -> dict[str, Grant]:
    """Read the variable's key and the file's. The file's options hold for a key that is in both."""
    problems, found = Problems(), {}
    if key := os.environ.get(API_KEY_VARIABLE, "").strip():
        found[key] = Grant()
        if not key_file.is_key(key):  # the message names only the place, so no key reaches a log
            problems.add(f"{API_KEY_VARIABLE}: a key must be ASCII with no spaces")
    if file is not None:
        with problems:
            if may_be_a_key(file):
                advice = f"it takes a file's name, and a key itself goes in {API_KEY_VARIABLE}"
                raise ConfigError(f"cannot read {label}: there is no such file here; {advice}")
            text = files.read_settings(expanded(file), f"{label} {file}")
            if not (in_file := key_file.parse(text, file)):
                raise ConfigError(f"{label} {file} holds no key")
            found |= in_file
    problems.raise_all()
    return found


def _hosts(label: str, given: Sequence[str]) -> tuple[str, ...]:
    """Return the names as browsers send them. With * there are none, which allows any."""
    hosts = [each.strip().lower() for item in given for each in item.split(",")]
    names = {host: _host_name(host) for host in hosts if host != "*"}
    if bad := [host for host, name in names.items() if not name]:
        raise ConfigError(
            *(f"{label} must look like tts.lan or *.example.org, not {quoted(b)}" for b in bad)
        )
    return () if "*" in hosts else tuple(names.values())


def _host_name(host: str) -> str:
    """Drop a host's port, and encode it in ASCII. The result is empty if it is no host."""
    if parts := _HOST_NAME.fullmatch(host):
        with suppress(UnicodeError):
            return parts["name"].encode("idna").decode()
    return host if _IPV6_ADDRESS.fullmatch(host) else ""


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
