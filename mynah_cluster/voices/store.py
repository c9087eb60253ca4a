"""Store cloned voices on disk, one folder each. Any number of processes may share a store.

A voice is added or removed by one atomic rename, so readers need no lock, and a killed writer
leaves no partial voice. The sample is the source of truth. The models' states beside it are a
cache, and are deleted with the voice.
"""

import hashlib
import logging
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from mynah_cluster.catalog import ModelCard, folded
from mynah_cluster.errors import RequestError, quoted
from mynah_cluster.paths import expanded
from mynah_cluster.voices import names, records
from mynah_cluster.voices.records import RECORD, SAMPLE_FILES, StoredVoice
from mynah_cluster.voices.samples import Sample

DEFAULT_MAX_VOICES = 256
_STATES_KEPT = 4  # per voice: for several models, or for two releases during an upgrade
_LOCK_SECONDS = 30

log = logging.getLogger(__name__)


def data_folder(chosen: str | None = None) -> Path:
    if chosen := chosen or os.environ.get("MYNAH_DATA_DIR"):
        return expanded(chosen)
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "mynah"


class VoiceStore:
    """The cloned voices under a data folder, with their samples and cached model states."""

    def __init__(self, data_dir: Path, max_voices: int = DEFAULT_MAX_VOICES) -> None:
        self._root = data_dir / "voices"
        self._scratch = data_dir / "voices.scratch"
        self._max_voices = max_voices
        self._warned: set[str] = set()

    def find(self, name: str) -> StoredVoice | None:
        return self._read(self._folder(name), quoted(name))

    def voices(self) -> list[StoredVoice]:
        """Return the readable voices, sorted by name, and warn once about each unreadable one."""
        found = []
        for folder in self._folders():
            try:
                found.append(self._read(folder, folder.name))
            except RequestError as error:
                if folder.name not in self._warned:
                    self._warned.add(folder.name)
                    log.warning("%s", error)
        return sorted(filter(None, found), key=lambda voice: folded(voice.name))

    def version(self) -> int:
        """Return a number that changes when a voice is added or removed."""
        with suppress(OSError):
            return self._root.stat().st_mtime_ns
        return 0

    def check_room(self, name: str) -> None:
        """Raise RequestError if the name is taken or the store is full."""
        if os.path.lexists(self._folder(name)):
            raise names.taken(name, "a cloned voice", "delete that, or choose another")
        if not self._max_voices:
            raise RequestError("adding voices is turned off", code="too_many_voices", status=409)
        if len(self._folders()) >= self._max_voices:
            message = f"the limit of {self._max_voices} cloned voices is reached; delete one"
            raise RequestError(message, code="too_many_voices", status=409)

    def add(
        self,
        name: str,
        sample: Sample,
        card: ModelCard,
        state: bytes,
        frames: int,
        consent: str | None = None,
    ) -> StoredVoice:
        voice = StoredVoice(
            format=records.TRANSCRIPT_FORMAT if sample.transcript else records.FORMAT,
            name=name,
            kind=sample.kind,
            sha256=sample.digest,
            model=card.name,
            frames=frames,
            created_at=int(time.time()),
            consent=consent,
            transcript=sample.transcript,
        )
        with self._writing() as scratch:
            self.check_room(name)
            (draft := scratch / "voice").mkdir()
            _write(draft / SAMPLE_FILES[sample.kind], records.encode_sample(sample))
            _write(draft / _state_name(card), records.encode_state(state))
            _write(draft / RECORD, records.encode_record(voice))
            _sync(draft)
            draft.rename(self._folder(name))
            _sync(self._root)
        return voice

    def remove(self, name: str) -> bool:
        """Delete a voice, even a damaged one. Return False if there is no such voice."""
        if not os.path.lexists(folder := self._folder(name)):
            return False
        with self._writing() as scratch:
            if existed := os.path.lexists(folder):
                folder.rename(scratch / "voice")
                _sync(self._root)
        return existed

    def sample(self, voice: StoredVoice) -> Sample:
        with self._reading(voice) as folder:
            return records.decode_sample(voice, (folder / SAMPLE_FILES[voice.kind]).read_bytes())

    def state(self, voice: StoredVoice, card: ModelCard) -> bytes | None:
        """Return a model's cached state for a voice, or None if it is missing or damaged."""
        with self._reading(voice) as folder, suppress(OSError):
            return records.decode_state((folder / _state_name(card)).read_bytes())
        return None

    def keep_state(self, voice: StoredVoice, card: ModelCard, state: bytes) -> None:
        """Cache a model's state. A failure is only logged, as the state can be computed again."""
        try:
            with self._writing() as scratch:
                if self.find(voice.name) != voice:
                    return
                folder = self._folder(voice.name)
                older = sorted(folder.glob("*.state"), key=lambda path: -path.stat().st_mtime_ns)
                for path in older[_STATES_KEPT - 1 :]:
                    path.unlink()
                _write(scratch / "state", records.encode_state(state))
                (scratch / "state").rename(folder / _state_name(card))
        except RequestError as error:
            log.warning("%s", error)

    def _folder(self, name: str) -> Path:
        """Return a voice's folder: a readable prefix, and a hash that makes any name safe."""
        key = folded(name.replace("’", "'"))
        digest = hashlib.sha256(key.encode(errors="replace")).hexdigest()[:16]
        return self._root / f"{re.sub('[^a-z0-9]+', '', key)[:24] or 'voice'}-{digest}"

    def _folders(self) -> list[Path]:
        with self._storage_errors("read"), suppress(FileNotFoundError):
            return [path for path in self._root.iterdir() if path.is_dir()]
        return []

    def _read(self, folder: Path, label: str) -> StoredVoice | None:
        try:
            voice = records.decode_record((folder / RECORD).read_bytes())
            if folder != (own := self._folder(voice.name)):
                raise ValueError(f"the folder of {quoted(voice.name)} must be named {own.name}")
            return voice
        except (OSError, ValueError) as error:
            if not os.path.isdir(folder):  # noqa: PTH112  (Path.is_dir can raise)
                return None
            raise _unreadable(label, error) from None

    @contextmanager
    def _reading(self, voice: StoredVoice) -> Iterator[Path]:
        """Yield a voice's folder, then check that it was not deleted or replaced meanwhile."""
        failure = None
        try:
            yield self._folder(voice.name)
        except (OSError, ValueError) as error:
            failure = error
        if self.find(voice.name) != voice:
            message = f"the voice {quoted(voice.name)} has been deleted"
            raise RequestError(message, param="voice", code="voice_not_found")
        if failure:
            raise _unreadable(quoted(voice.name), failure)

    @contextmanager
    def _writing(self) -> Iterator[Path]:
        """Take the lock, and yield a scratch folder, emptied of what a killed writer left."""
        with self._storage_errors("write"):
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(self._root.with_suffix(".lock"), timeout=_LOCK_SECONDS):
                shutil.rmtree(self._scratch, ignore_errors=True)
                self._scratch.mkdir(mode=0o700)
                try:
                    yield self._scratch
                finally:
                    shutil.rmtree(self._scratch, ignore_errors=True)

    @contextmanager
    def _storage_errors(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            message = f"cannot {verb} {self._root}: {error.strerror or 'it stays locked'}"
            raise RequestError(message, code="storage_failed", status=500) from None


def _state_name(card: ModelCard) -> str:
    return f"{card.state_key}.state"


def _unreadable(label: str, error: Exception) -> RequestError:
    why = error.strerror if isinstance(error, OSError) else error
    message = f"the stored voice {label} cannot be read: {why}"
    return RequestError(message, param="voice", code="voice_unreadable", status=500)


def _write(path: Path, data: bytes) -> None:
    with path.open("xb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
