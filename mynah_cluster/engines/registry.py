"""Prepare and load a model by its name or path. This is the only module that lists the engines."""

import dataclasses
import errno
import logging
import os
import weakref
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from msgspec.structs import replace

from mynah_cluster.engines import cache, host_memory
from mynah_cluster.engines.published import PublishedModel
from mynah_cluster.engines.seam import AnyEngine, ModelOptions, PreparedModel
from mynah_cluster.engines.storage import records
from mynah_cluster.errors import (
    CacheMissing,
    ConfigError,
    DeviceError,
    HubError,
    ModelError,
    MynahError,
    first_line,
    quoted,
)
from mynah_cluster.paths import expanded
from mynah_cluster.runtime import backend

DEFAULT_MODEL = "pocket/english"
FALLBACK_MODEL = "piper/en_US-ljspeech-medium"
ENGINES = ("pocket", "magpie", "breeze", "kokoro", "piper")  # Piper last: it takes any .onnx
# How Python, ONNX Runtime and Rust libraries word a shortage or a fault that may pass.
_HOST_FAULTS = (
    *map(os.strerror, (errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.EIO, errno.ESTALE)),
    "bad_alloc",
    "Failed to allocate memory",
)
_in_use: dict[str, ExitStack] = {}  # this process's marks on prepared models, by their keys

log = logging.getLogger(__name__)


class Source(Protocol):
    """The interface of an engine's `source` module. Workers never import it or its libraries."""

    def listings(self, everything: bool) -> list[PublishedModel]: ...
    def prepare_named(self, name: str, options: ModelOptions) -> PreparedModel: ...
    def prepare_local(self, path: Path, options: ModelOptions) -> PreparedModel: ...


def prepare(model: str | None, options: ModelOptions) -> PreparedModel:
    """Download, check and convert a model. Only the default, `None`, may fall back to another.

    `mynah rm` and `mynah prune` then leave it alone, until this process ends or calls `retain`.
    """
    if options.device == "cuda":
        if options.precision not in (None, "f16"):
            raise ConfigError(f"a GPU runs in f16, not {options.precision}; leave --precision out")
        options = dataclasses.replace(options, precision="f16")
    if model is None:
        from mynah_cluster.engines import hub  # here, as workers must not load its client

        try:
            return prepare(DEFAULT_MODEL, options)
        except hub.UnavailableError as error:
            log.warning("%s. Using %s instead.", error, FALLBACK_MODEL)
            return prepare(FALLBACK_MODEL, options)

    with _host_faults(f"cannot prepare {model}"), records.preparing(), cache.tracking() as used:
        card = (prepared := _prepare(model, options)).card
        if options.device != card.device:  # a GPU rounds differently, so no stream may move to one
            fingerprint = cache.digest(card.fingerprint, options.device)
            card = replace(card, device=options.device, fingerprint=fingerprint)
            prepared = replace(prepared, card=card)
        records.write(
            prepared, None if card.weights == "released" else expanded(model), options, used
        )
        _mark_in_use(prepared)
    for name in sorted(options.perf.difference(card.perf_options)):
        where = f"{card.name} in {card.precision} on {card.device}"
        log.info("%s does not apply to %s, and stays off", name, where)
    return prepared


def retain(models: Iterable[PreparedModel]) -> None:
    """Make these the only prepared models that this process marks as in use.

    A server calls this whenever its models change. Another process may have prepared them.
    """
    for key in _in_use.keys() - {_mark_in_use(model) for model in models}:
        _in_use.pop(key).close()


def _mark_in_use(model: PreparedModel) -> str:
    key = records.key_of(model)
    with _in_use.get(key, ExitStack()):  # an earlier mark may be on a record that has gone
        _in_use[key] = records.hold(model)
    return key


def _prepare(model: str, options: ModelOptions) -> PreparedModel:
    path = expanded(model)
    try:
        for engine in ENGINES:
            if import_module(f"{__package__}.{engine}.detection").recognises(path):
                return _source(engine).prepare_local(path, options)
    except OSError as error:
        raise ModelError(f"cannot read {error.filename or path}: {error.strerror}") from None

    engine, _, name = model.partition("/")
    if engine in ENGINES and not name:
        names = [listing.name for listing in _source(engine).listings(everything=False)]
        if len(names) > 1:
            example = next(n for n in (DEFAULT_MODEL, FALLBACK_MODEL, *names) if n in names)
            raise ModelError(f"name one of its models, as in {example}; `mynah models` lists them")
        engine, _, name = (model := names[0]).partition("/")
    if engine in ENGINES and name:
        try:
            prepared = _source(engine).prepare_named(name, options)
            return replace(prepared, card=replace(prepared.card, weights="released"))
        except HubError as error:
            raise type(error)(f"cannot download {model}: {error}") from None
    for listing in listings(everything=False):
        if listing.name.endswith(f"/{model}"):
            raise ModelError(f"name the engine too, as in {listing.name}")
    if path.exists():
        raise ModelError(
            f"{path} is not a model: name the folder that holds Pocket's model.safetensors, "
            "Kokoro's onnx/model.onnx, Magpie's two .nemo archives or Breeze's shards, "
            "or a Piper .onnx file beside its .json"
        )
    raise ModelError(
        f"no model or path named {quoted(model, 200)}; names look like {DEFAULT_MODEL} or "
        f"{FALLBACK_MODEL}, and `mynah models` lists them"
    )


def load(model: PreparedModel, *, slots: int, threads: int) -> AnyEngine:
    """Load a prepared model into this process. It counts as in use for as long as the engine lives.

    Raises CacheMissing if its converted files have gone, and ConfigError only for a failure that
    another try would repeat.
    """
    failed = f"cannot load {model.card.name}"
    host_memory.require([host_memory.Workers(model.card.name, model.memory, 1, slots)])
    entries = set(cache.entries_in(model.settings))
    _require_entries(entries, failed)
    module = import_module(f"{__package__}.{model.engine}.engine")
    try:
        with records.hold(model) as marks, _host_faults(failed), backend.loading(model.card, slots):
            engine = module.load(model, slots=slots, threads=threads)
            weakref.finalize(engine, marks.pop_all().close)
            return cast(AnyEngine, engine)
    except Exception as error:
        _require_entries(entries, failed)  # they may have gone during the load
        if isinstance(error, MynahError):
            raise
        failed = f"{failed}: {first_line(error)}"
        if damaged := next(filter(cache.is_damaged, entries), None):
            raise ModelError(f"{failed}; {damaged} is damaged, so delete it") from None
        raise (DeviceError if model.card.device == "cuda" else MynahError)(failed) from None


def _require_entries(entries: set[Path], failed: str) -> None:
    for folder in sorted(entries):
        if not cache.is_complete(folder):
            raise CacheMissing(
                f"{failed}: its converted files have gone from {folder}; "
                "the next start converts it again"
            ) from None


@contextmanager
def _host_faults(failed: str) -> Iterator[None]:
    """Report a lack of memory or the like as itself, even if a reader blamed its file for it."""
    try:
        yield
    except Exception as error:
        if isinstance(error, MynahError) and not isinstance(error, ConfigError):
            raise
        cause: BaseException | None = error
        while cause:
            if isinstance(cause, MemoryError):
                raise MynahError(f"{failed}: the host is out of memory") from None
            if not isinstance(cause, MynahError) and any(f in str(cause) for f in _HOST_FAULTS):
                raise MynahError(f"{failed}: {first_line(cause)}") from None
            cause = cause.__context__
        raise


def listings(everything: bool) -> list[PublishedModel]:
    """List the models of every engine. With `everything`, also ask the hub for Piper's voices."""
    return [listing for engine in ENGINES for listing in _source(engine).listings(everything)]


def _source(engine: str) -> Source:
    return cast(Source, import_module(f"{__package__}.{engine}.source"))
