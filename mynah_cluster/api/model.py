"""Load a model, and check what is asked of it as the front door does."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TypedDict, Unpack

from msgspec import structs

from mynah_cluster.api.audio import Audio
from mynah_cluster.api.speech import Speech
from mynah_cluster.api.turns import Turns
from mynah_cluster.catalog import Device, ModelCard, Precision
from mynah_cluster.engines import perf, registry
from mynah_cluster.engines.seam import Clone, ModelOptions, wrong_choices
from mynah_cluster.errors import Problems, quoted
from mynah_cluster.host import cpus
from mynah_cluster.paths import expanded
from mynah_cluster.synthesis import request
from mynah_cluster.synthesis.text_stream import TextStream
from mynah_cluster.text.pronunciations import Pronunciations, read
from mynah_cluster.voices import resolve
from mynah_cluster.voices.records import StoredVoice
from mynah_cluster.voices.store import VoiceStore, data_folder
from mynah_cluster.wire.messages import Learn

log = logging.getLogger(__name__)

_Path = str | os.PathLike[str]


class Settings(TypedDict, total=False):
    """The fields of an HTTP request, with the same defaults. None means absent."""

    voice: str | int | None
    language: str | None
    seed: int | None
    speed: float | None
    sample_rate: int | None
    temperature: float | None
    top_k: int | None
    max_steps: int | None
    normalize: bool | None
    segment_pause: float | None


class Model:
    """What `load` returns. Any number of threads may share it."""

    def __init__(
        self, card: ModelCard, turns: Turns, store: VoiceStore, pronunciations: Pronunciations
    ) -> None:
        self.name = card.name
        self.languages = card.languages
        self._card, self._turns = card, turns
        self._store, self._pronunciations = store, pronunciations

    @property
    def voices(self) -> list[str]:
        """The model's own in the order of their indices, then the cloned ones that it can speak."""
        cloned = (each for each in self._store.voices() if each.kind in self._card.clones_from)
        return [*(each.name for each in self._card.voices), *(each.name for each in cloned)]

    def synthesize(self, text: str, **settings: Unpack[Settings]) -> Audio:
        with self.stream(text, **settings) as speech:
            return Audio(b"".join(chunk.pcm for chunk in speech), speech.sample_rate)

    def stream(self, text: str | Iterable[str], **settings: Unpack[Settings]) -> Speech:
        """Chunks as they are made, of a text or of its pieces, such as a language model's."""
        if isinstance(text, str | bytes) or not isinstance(text, Iterable):
            request.parse({"text": text}, stream=True, max_characters=None)
            return self._speech(settings, iter([text]))
        return self._speech(settings, iter(text))

    def open(self, **settings: Unpack[Settings]) -> Speech:
        """A stream whose text is pushed."""
        return self._speech(settings, None)

    def _speech(self, settings: Settings, source: Iterator[str] | None) -> Speech:
        if unknown := sorted(settings.keys() - Settings.__optional_keys__):
            known = ", ".join(Settings.__annotations__)
            raise TypeError(f"unknown setting {quoted(unknown[0])}; choose from: {known}")
        card = self._card
        wanted = request.parse_settings({**settings, "response_format": "pcm"}, stream=True)
        speaker = resolve.speaker_for([card], self._store, None, wanted.voice, wanted.language)
        if ignored := wanted.ignored_by(card):
            log.warning("%s ignores %s", card.name, " and ".join(ignored))
        clone = self._clone(speaker.stored) if speaker.stored else None
        blank = structs.replace(wanted.template(card, speaker.preset), mix=speaker.mix)
        reader = wanted.reader(card, self._pronunciations, speaker.preset)
        dictation = TextStream(blank, reader, max_characters=None)
        return Speech(wanted, dictation, wanted.encoder(card), self._turns, clone, source)

    def _clone(self, voice: StoredVoice) -> Clone:
        if not (state := self._store.state(voice, self._card)):
            order = Learn("learn", self.name, voice.kind, self._store.sample(voice).data)
            state = self._turns.learn(order).state
            self._store.keep_state(voice, self._card, state)
        return Clone(voice.sha256, state)


def load(
    model: _Path | None = None,
    *,
    device: Device | None = None,
    precision: Precision | None = None,
    perf_mode: perf.Mode | None = None,
    threads: int | None = None,
    slots: int = 4,
    data_dir: _Path | None = None,
    pronunciations: Mapping[str, str] | _Path | None = None,
    options: ModelOptions | None = None,
) -> Model:
    """Download and convert a model if need be, and load it into this process.

    `model` is a name from `mynah models`, a Pocket, Kokoro or Magpie folder, or a Piper .onnx.
    `slots` is how many streams may be in the middle of a sentence at once. `options` can name
    single performance options, and `device`, `precision` and `perf_mode` override what it says.
    """
    problems = Problems()
    problems.add(*wrong_choices({"device": device, "precision": precision, "perf_mode": perf_mode}))
    threads = cpus.lone_threads() if threads is None else threads
    for name, count in (("threads", threads), ("slots", slots)):
        if not isinstance(count, int) or count < 1:
            problems.add(f"{name} must be a whole number of at least 1, not {quoted(count)}")
    with problems:
        respellings = _pronunciations(pronunciations or {})
    problems.raise_all()

    options = options or ModelOptions()
    options = replace(
        options,
        device=device or options.device,
        precision=precision or options.precision,
        perf=perf.chosen(perf_mode, {}) if perf_mode else options.perf,
    )
    prepared = registry.prepare(None if model is None else os.fspath(model), options)
    turns = Turns(registry.load(prepared, slots=slots, threads=threads), slots)
    store = VoiceStore(data_folder(None if data_dir is None else os.fspath(data_dir)))
    return Model(prepared.card, turns, store, respellings)


def _pronunciations(given: Mapping[str, str] | _Path) -> Pronunciations:
    return Pronunciations(given if isinstance(given, Mapping) else read(expanded(os.fspath(given))))
