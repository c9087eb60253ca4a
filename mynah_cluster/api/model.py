"""Load a model, and check its requests as the server does."""

import asyncio
import logging
import os
import secrets
import threading
from collections.abc import AsyncIterable, Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TypedDict, Unpack

from mynah_cluster.api.async_speech import AsyncSpeech
from mynah_cluster.api.audio import Audio
from mynah_cluster.api.runner import Runner
from mynah_cluster.api.speech import Idle, Speech, Voices
from mynah_cluster.api.threads import EngineThread, Wakeup
from mynah_cluster.audio.gain import UNITY, Gain, VoiceLevel
from mynah_cluster.catalog import Device, ModelCard, Precision
from mynah_cluster.engines import perf, registry
from mynah_cluster.engines.seam import Clone, ModelOptions, wrong_choices
from mynah_cluster.errors import Problems, RequestError, quoted
from mynah_cluster.host import cpus
from mynah_cluster.paths import expanded
from mynah_cluster.synthesis import request
from mynah_cluster.synthesis.dialogue.turns import Dialogue, Turn
from mynah_cluster.synthesis.loudness import calibration
from mynah_cluster.synthesis.request import SpeechRequest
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
    top_p: float | None
    repetition_penalty: float | None
    instructions: str | None
    guidance_scale: float | None
    max_steps: int | None
    normalize: bool | None
    segment_pause: float | None
    loudness: float | None
    volume: float | None
    pronunciations: dict[str, str] | None


class Model:
    """A loaded model. Any number of threads and tasks may share it, and they are batched."""

    def __init__(
        self, card: ModelCard, runner: Runner, store: VoiceStore, pronunciations: Pronunciations
    ) -> None:
        self.name = card.name
        self.languages = card.languages
        self._card, self._runner = card, runner
        self._store, self._pronunciations = store, pronunciations
        self._cloning_lock = threading.RLock()
        self._levels = calibration.LevelCache()
        self._calibration_lock = threading.RLock()

    @property
    def voices(self) -> list[str]:
        """The preset voices in the order of their indices, then the cloned ones that it can use."""
        cloned = (v for v in self._store.voices() if self._card.can_clone(v.kind, v.transcript))
        return [*(each.name for each in self._card.voices), *(each.name for each in cloned)]

    def synthesize(self, text: str, **settings: Unpack[Settings]) -> Audio:
        """Return the audio of a whole text."""
        source = iter(_pieces(text))
        with self._open(_parsed(settings, live=False), source=source) as speech:
            return _joined(speech, speech.sample_rate)

    def synthesize_many(self, texts: Iterable[str], **settings: Unpack[Settings]) -> list[Audio]:
        """Return what `synthesize` gives for each text, in order. The texts are batched."""
        texts, wanted = _checked_texts(texts), _parsed(settings, live=False)
        speaker, clone = self._voice(wanted)
        wakeup = Wakeup()
        unopened = enumerate(texts)
        streams: dict[int, tuple[Speech, list[Audio]]] = {}
        results: dict[int, Audio] = {}
        try:
            while len(results) < len(texts):
                # More than the slots, so that a slot never waits for this thread to refill it.
                for index, text in islice(unopened, 2 * self._runner.slots - len(streams)):
                    own = _parsed(settings, live=False)  # seed=-1 draws a seed for each text
                    speech = self._speech(own, speaker, clone, None, wakeup.set)
                    streams[index] = speech, []
                    speech.push(text)
                    speech.close()
                wakeup.wait()  # which a push sets too
                for index, (speech, chunks) in list(streams.items()):
                    while isinstance(chunk := speech.poll(), Audio):
                        chunks.append(chunk)
                    if chunk is Idle.ENDED:
                        results[index] = _joined(chunks, speech.sample_rate)
                        del streams[index]
        finally:
            for speech, _ in streams.values():
                speech.cancel()
        return [results[index] for index in range(len(texts))]

    def stream(
        self, text: str | Iterable[str], *, timestamps: bool = False, **settings: Unpack[Settings]
    ) -> Speech:
        """Stream the audio of a text, or of its pieces, such as a language model's tokens."""
        source = iter(_pieces(text))
        return self._open(replace(_parsed(settings, live=True), timed=timestamps), source=source)

    def open(self, *, timestamps: bool = False, **settings: Unpack[Settings]) -> Speech:
        """Open a stream to push text into."""
        return self._open(replace(_parsed(settings, live=True), timed=timestamps))

    async def asynthesize(self, text: str, **settings: Unpack[Settings]) -> Audio:
        """Do as `synthesize` does, without blocking the event loop."""
        async with self._open_async(text, settings, live=False) as speech:
            chunks = [chunk async for chunk in speech]
        return await asyncio.to_thread(_joined, chunks, speech.sample_rate)

    def astream(
        self, text: str | Iterable[str] | AsyncIterable[str], **settings: Unpack[Settings]
    ) -> AsyncSpeech:
        """Do as `stream` does, for `async for`. The voice is looked up at the first chunk."""
        return self._open_async(text, settings, live=True)

    def _open_async(
        self, text: str | Iterable[str] | AsyncIterable[str], settings: Settings, live: bool
    ) -> AsyncSpeech:
        pieces = text if isinstance(text, AsyncIterable) else _pieces(text)
        wanted = _parsed(settings, live)
        return AsyncSpeech(wanted, partial(self._open, wanted), pieces)

    def _open(
        self,
        wanted: SpeechRequest,
        wake: Callable[[], None] | None = None,
        source: Iterator[str] | None = None,
    ) -> Speech:
        return self._speech(wanted, *self._voice(wanted), source, wake)

    def _voice(self, wanted: SpeechRequest) -> tuple[resolve.Speaker, Clone | None]:
        """Look the voice up. This reads the disk, and may have to clone the voice."""
        card, speaker = self._card, self._speaker(wanted)
        if ignored := wanted.ignored_by(card):
            log.warning("%s ignores %s", card.name, " and ".join(ignored))
        return speaker, self._clone_of(speaker)

    def _speaker(self, wanted: SpeechRequest) -> resolve.Speaker:
        return resolve.speaker_for([self._card], self._store, None, wanted.voice, wanted.language)

    def _clone_of(self, speaker: resolve.Speaker) -> Clone | None:
        if not (voice := speaker.stored):
            return None
        return Clone(voice.key, self._store.state(voice, self._card) or self._clone(voice))

    def _prepare(self, turn: Turn) -> tuple[Gain, Clone | None]:
        clone = self._clone_of(turn.speaker)
        return self._gain(turn.request, turn.speaker, clone), clone

    def _clone(self, voice: StoredVoice) -> bytes:
        """Make and store the voice's state for this model, unless another thread just has."""
        with self._cloning_lock:
            if not (state := self._store.state(voice, self._card)):
                name, sample = secrets.token_hex(8), self._store.sample(voice).data
                learn = Learn(name, self.name, voice.kind, sample, transcript=voice.transcript)
                state = self._runner.clone_voice(learn)
                self._store.keep_state(voice, self._card, state)
        return state

    def _gain(self, wanted: SpeechRequest, speaker: resolve.Speaker, clone: Clone | None) -> Gain:
        """Return the gain for `loudness` and `volume`. This may have to measure the voice."""
        gain = UNITY
        if wanted.loudness is not None:
            key = calibration.key_of(speaker, wanted.language)
            level = self._levels.get(key) or self._calibrate(key, speaker, clone)
            gain = level.gain_for(wanted.loudness, wanted.sample_rate)
        return gain if wanted.volume is None else gain.times(wanted.volume)

    def _calibrate(
        self, key: calibration.VoiceKey, speaker: resolve.Speaker, clone: Clone | None
    ) -> VoiceLevel:
        """Measure and keep the voice's level, unless another thread just has."""
        with self._calibration_lock:
            if not (level := self._levels.get(key)):
                speak = calibration.calibration_request(speaker, key.language)
                level = calibration.measured(speaker, self._runner.run(speak, clone))
                self._levels.put(key, level)
        return level

    def _speech(
        self,
        wanted: SpeechRequest,
        speaker: resolve.Speaker,
        clone: Clone | None,
        source: Iterator[str] | None,
        wake: Callable[[], None] | None,
    ) -> Speech:
        card, gain = self._card, self._gain(wanted, speaker, clone)
        dialogue = Dialogue(wanted, speaker, self._pronunciations, self._speaker)
        text = TextStream(dialogue.request_for, dialogue.reader, max_characters=None)
        encoder, voices = wanted.encoder(card, gain), Voices(dialogue, self._prepare)
        return Speech(wanted, text, encoder, self._runner, clone, source, wake, gain, voices)


def load(
    model: _Path | None = None,
    *,
    device: Device | None = None,
    precision: Precision | None = None,
    perf_mode: perf.Mode | None = None,
    threads: int | None = None,
    slots: int = 4,
    max_batch: int | None = None,
    data_dir: _Path | None = None,
    pronunciations: Mapping[str, str] | _Path | None = None,
    options: ModelOptions | None = None,
) -> Model:
    """Download and convert a model if need be, and load it into this process.

    `model` is a name from `mynah models`, a model's folder, or a Piper .onnx.
    `slots` is how many streams may be in the middle of a sentence at once, and `max_batch` is how
    many of them one step may advance (all, by default). `options` can name single performance
    options, and `device`, `precision` and `perf_mode` override what it says.
    """
    problems = Problems()
    problems.add(*wrong_choices({"device": device, "precision": precision, "perf_mode": perf_mode}))
    threads = cpus.lone_threads() if threads is None else threads
    counts = {"threads": threads, "slots": slots}
    if max_batch is not None:
        counts["max_batch"] = max_batch
    for name, count in counts.items():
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
    load_engine = partial(registry.load, prepared, slots=slots, threads=threads)
    thread = EngineThread()
    # ONNX Runtime keeps CUDA graphs per thread, so they are recorded on the one that replays them.
    # On a CPU the caller loads, where Ctrl-C can interrupt it.
    engine = thread.call(load_engine) if prepared.card.device == "cuda" else load_engine()
    store = VoiceStore(data_folder(None if data_dir is None else os.fspath(data_dir)))
    return Model(prepared.card, Runner(engine, slots, max_batch, thread), store, respellings)


def _pronunciations(given: Mapping[str, str] | _Path) -> Pronunciations:
    return Pronunciations(given if isinstance(given, Mapping) else read(expanded(os.fspath(given))))


def _parsed(settings: Settings, live: bool) -> SpeechRequest:
    """Check the settings. A `live` request has a listener, and is scheduled ahead of the others."""
    if unknown := sorted(settings.keys() - Settings.__optional_keys__):
        known = ", ".join(Settings.__annotations__)
        raise TypeError(f"unknown setting {quoted(unknown[0])}; choose from: {known}")
    return request.parse_settings({**settings, "response_format": "pcm"}, stream=live)


def _check_text(text: object) -> None:
    request.parse({"text": text}, stream=True, max_characters=None)


def _pieces(text: str | Iterable[str]) -> Iterable[str]:
    """Return an iterable of pieces as it is, and a whole text, once checked, as a single piece."""
    if isinstance(text, str | bytes) or not isinstance(text, Iterable):
        _check_text(text)
        return [text]
    return text


def _checked_texts(texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
        kind = type(texts).__name__
        raise TypeError(f"texts must be a list of strings, not {kind}; for one, use synthesize")
    texts = list(texts)
    for index, text in enumerate(texts):
        try:
            _check_text(text)
        except RequestError as error:
            error.args = (f"texts[{index}]: {error}",)
            raise
    return texts


def _joined(chunks: Iterable[Audio], sample_rate: int) -> Audio:
    parts = list(chunks)
    is_limited = any(part.is_limited for part in parts)
    return Audio(b"".join(part.pcm for part in parts), sample_rate, is_limited)
