"""Make an audiobook: speak the units that the work store lacks, and write the files."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mynah_cluster.book import store as stores
from mynah_cluster.book.document import Chapter, Metadata
from mynah_cluster.book.plan import Plan, Planner, divided
from mynah_cluster.book.progress import clock, progress_bar
from mynah_cluster.book.speaking.client import Client
from mynah_cluster.book.speaking.narrator import Narrator
from mynah_cluster.book.speaking.pool import speak_all
from mynah_cluster.book.store import Store
from mynah_cluster.book.writing.destination import Destination
from mynah_cluster.book.writing.outputs import Outputs
from mynah_cluster.book.writing.timeline import Timeline
from mynah_cluster.errors import ConfigError, quoted
from mynah_cluster.text.pronunciations import Pronunciations

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Job:
    """One run of `mynah book`."""

    metadata: Metadata
    chapters: Sequence[Chapter]  # those that are to be spoken
    pronunciations: Pronunciations
    settings: Mapping[str, Any]  # a request's fields; None means the default
    destination: Destination
    work_file: Path
    streams: int | None = None  # requests at once; by default, as many as suit the cluster
    force: bool = False
    prune: bool = False  # whether to drop the stored audio that this run does not use

    def run(self, cluster: AbstractContextManager[Client]) -> None:
        """`cluster` is entered only once the files have been checked, and left before writing."""
        files = list(self.destination.files(self.chapters))
        self._check_folders(files)
        with stores.opened(self.work_file) as store:
            outputs = Outputs(store, self.work_file, self.force)
            for path in files:
                outputs.check(path)
            if not (self._is_whole or self.force):
                self.destination.refuse_to_shorten(len(self.chapters))
            try:
                self._make(cluster, store, outputs)
            except BaseException:
                if store.has_recordings():
                    log.info("the work is kept in %s; the same command goes on", self.work_file)
                raise

    @property
    def _is_whole(self) -> bool:
        return len(self.chapters) == self.destination.chapter_count

    def _check_folders(self, files: Sequence[Path]) -> None:
        folders = {path.parent for path in (*files, self.work_file, self.destination.path)}
        if not self.destination.path.exists():  # a folder of MP3s, which is made later
            folders.discard(self.destination.path)
        for folder in folders:
            if not (folder.is_dir() and os.access(folder, os.W_OK)):
                raise ConfigError(f"cannot write into {folder}: it is missing or read-only")
        if self.work_file.resolve() in {path.resolve() for path in (*files, self.destination.path)}:
            raise ConfigError(f"--work and an output are both {self.work_file}")

    def _make(
        self, cluster: AbstractContextManager[Client], store: Store, outputs: Outputs
    ) -> None:
        with cluster as client, closing(client):
            narrator = Narrator.find(client, self.destination.format, self.settings)
            planner = Planner(
                narrator.language, self.pronunciations, narrator.phonemes, narrator.model
            )
            plan: Plan = [(chapter, planner.units(chapter)) for chapter in self.chapters]
            texts = _texts(plan, narrator)
            self._warn_of_other_work(texts, store)
            self._speak(narrator, texts, store)
            # Alone, a sentence may not hit the cap. If it does, its own time can be listed.
            capped = {texts.get(key) for key, each in store.summaries().items() if each.is_capped}
            plan = divided(plan, capped)
            if parts := {k: text for k, text in _texts(plan, narrator).items() if k not in texts}:
                self._speak(narrator, parts, store, "sentences of passages that hit the length cap")
        speed = self.settings.get("speed") or 1.0
        timeline = Timeline.of(plan, narrator.key, narrator.format, store, speed)
        self.destination.write(timeline, self.metadata, outputs)
        if self.prune:
            store.retain(texts.keys() | parts.keys())
        for line in self._capped(timeline):
            log.warning("%s", line)
        summary = f"{len(self.chapters)} chapter(s), {clock(timeline.seconds)}"
        log.info("wrote %s: %s", self.destination.path, summary)

    def _warn_of_other_work(self, texts: Mapping[str, str], store: Store) -> None:
        """A forgotten flag should be noticed now, and not after hours."""
        if self._is_whole and store.has_recordings() and store.summaries().keys().isdisjoint(texts):
            why = "is of another voice, model, setting or book, so all is spoken anew"
            fate = "It is dropped at the end" if self.prune else "It is kept"
            log.warning("the audio in %s %s. %s.", self.work_file, why, fate)

    def _speak(
        self, narrator: Narrator, texts: Mapping[str, str], store: Store, what: str = "passages"
    ) -> None:
        """Speak and store those of the texts whose keys the store lacks."""
        stored = store.summaries().keys()
        missing = [text for key, text in texts.items() if key not in stored]
        about = f"{narrator.model} as {narrator.voice}"
        log.info("speaking %d of %d %s with %s", len(missing), len(texts), what, about)
        if not missing:
            return
        streams = self.streams or narrator.streams()
        total = sum(map(len, texts.values()))
        with progress_bar(total, done=total - sum(map(len, missing))) as advance:
            for text, recording in speak_all(narrator.speak, missing, streams):
                store.put(narrator.key(text), recording)
                advance(len(text), narrator.format.seconds(len(recording.frames)))

    def _capped(self, timeline: Timeline) -> Iterator[str]:
        """Describe each unit that the model's length cap cut short, with its time in its file."""
        for first, track in timeline.placed():
            offset = 0 if self.destination.is_folder else first
            for clip in (each for each in track.clips if each.is_capped):
                start = clock(timeline.format.seconds(offset + clip.start))
                end = clock(timeline.format.seconds(offset + clip.end))
                where = f"{start} to {end}, in chapter {track.chapter.number}"
                yield f"the length cap was hit at {where}: {quoted(clip.unit.text)}"


def _texts(plan: Plan, narrator: Narrator) -> dict[str, str]:
    """Return each distinct text by its key, in the book's order."""
    return {narrator.key(text := unit.text): text for _, units in plan for unit in units}
