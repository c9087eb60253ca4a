"""Hear voices, and list, add or remove cloned ones. A running server sees a change at once."""

import asyncio
import logging
import sys
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path

from mynah_cluster.catalog import FRAME_SECONDS, folded
from mynah_cluster.cli import voice_samples
from mynah_cluster.cli.options import (
    MODEL_HELP,
    add_data_dir,
    add_model_options,
    model_options,
)
from mynah_cluster.errors import ConfigError, MynahError, quoted
from mynah_cluster.host.cpus import lone_threads
from mynah_cluster.table import add_json_flag, print_json, print_table
from mynah_cluster.voices import names, resolve, samples
from mynah_cluster.voices.records import StoredVoice
from mynah_cluster.voices.store import DEFAULT_MAX_VOICES, VoiceStore, data_folder

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    by_name = {"sample": voice_samples.run, "list": _list, "add": _add, "remove": _remove}
    for name, action in by_name.items():
        command = actions.add_parser(name, help=action.__doc__, description=action.__doc__)
        command.set_defaults(action=action, max_voices=DEFAULT_MAX_VOICES)
        add_data_dir(command)
    voice_samples.add_arguments(actions.choices["sample"])
    add_json_flag(actions.choices["list"])
    actions.choices["remove"].add_argument("name")

    add = actions.choices["add"].add_argument
    add("file", help="a recording, or a .safetensors voice of pocket-tts; - reads standard input")
    add("--name", help="the voice's name (default: from the file's name)")
    add(
        "--seconds",
        type=float,
        metavar="S",
        help=f"how much of the file to use, up to {samples.LONGEST_SECONDS} "
        f"(default: {samples.DEFAULT_SECONDS:g}, or all of it for Breeze)",
    )
    add("--transcript", metavar="TEXT", help="the recording's exact words, which Breeze needs")
    add(
        "--max-voices",
        type=int,
        metavar="N",
        default=DEFAULT_MAX_VOICES,
        help=f"refuse to keep more than this many (default: {DEFAULT_MAX_VOICES})",
    )
    add("--model", help=MODEL_HELP)
    add_model_options(actions.choices["add"])


def run(arguments: Namespace) -> None:
    arguments.action(VoiceStore(data_folder(arguments.data_dir), arguments.max_voices), arguments)


def _list(store: VoiceStore, arguments: Namespace) -> None:
    """List the cloned voices."""
    if arguments.json:
        print_json(voices=list(map(_fields, store.voices())))
        return
    rows = [
        [v.name, v.kind, f"{v.frames * FRAME_SECONDS:.1f}", v.model, _day(v.created_at)]
        for v in store.voices()
    ]
    if rows:
        print_table(["name", "from", "seconds", "model", "added"], rows)
    else:
        log.info("there are no cloned voices in %s", data_folder(arguments.data_dir))


def _fields(voice: StoredVoice) -> dict[str, object]:
    names = "name", "kind", "model", "created_at", "consent", "transcript"
    seconds = round(voice.frames * FRAME_SECONDS, 2)
    return {name: getattr(voice, name) for name in names} | {"seconds": seconds}


def _add(store: VoiceStore, arguments: Namespace) -> None:
    """Clone a voice from a file."""
    from mynah_cluster.engines import registry
    from mynah_cluster.synthesis.cloning import Cloner
    from mynah_cluster.worker.local_link import LocalLink

    low, high = samples.SHORTEST_SECONDS, samples.LONGEST_SECONDS
    if arguments.seconds is not None and not low <= arguments.seconds <= high:
        raise ConfigError(f"--seconds must be from {low} to {high}, not {arguments.seconds:g}")
    data, transcript = _read(arguments.file), samples.clean_transcript(arguments.transcript)
    sample = samples.read(data, arguments.seconds or samples.DEFAULT_SECONDS)
    requested = arguments.name or (
        None if arguments.file == "-" else names.near(Path(arguments.file).stem)
    )
    store.check_room(name := names.for_new_voice(requested, ()))  # ahead of any download
    _refuse_a_preset(name)

    model = registry.prepare(arguments.model, model_options(arguments))
    card = resolve.model_for_cloning([model.card], sample.kind, transcript)
    if sample.cut and card.needs_transcript:
        sample = samples.read(data, arguments.seconds or samples.LONGEST_SECONDS)
    sample = samples.transcribed(sample, transcript, card)
    names.for_new_voice(name, [card])
    link = LocalLink(registry.load(model, slots=1, threads=lone_threads()))
    _, warning = asyncio.run(link.run(Cloner(link, store).add(name, sample, card)))
    for note in sample.notes:
        log.info("%s", note)
    if warning:
        log.warning("%s", warning)
    print(name)


def _refuse_a_preset(name: str) -> None:
    """Check a name against every known model, since any of them may be served with this store."""
    from mynah_cluster.engines.storage import inventory

    for model in (item.about for item in inventory.items()):
        presets = *model.voices, model.name.partition("/")[2]
        if folded(name) in map(folded, presets):
            raise names.taken(name, f"a preset voice of {model.name}", "choose another with --name")


def _remove(store: VoiceStore, arguments: Namespace) -> None:
    """Delete a cloned voice."""
    if not store.remove(arguments.name):
        raise MynahError(
            f"there is no cloned voice named {quoted(arguments.name)} in "
            f"{data_folder(arguments.data_dir)}; preset voices cannot be deleted"
        )


def _read(file: str) -> bytes:
    try:
        with open(sys.stdin.fileno() if file == "-" else file, "rb") as source:  # noqa: PTH123
            data = source.read(samples.MAX_UPLOAD_BYTES + 1)
    except OSError as error:
        raise MynahError(f"cannot read {file}: {error.strerror}") from None
    if len(data) > samples.MAX_UPLOAD_BYTES:
        raise MynahError(f"{file} is larger than the limit of {samples.MAX_UPLOAD_BYTES >> 20} MiB")
    return data


def _day(timestamp: int) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(timestamp))
