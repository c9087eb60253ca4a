"""The old names of what has been moved or renamed. Each still works, with a DeprecationWarning."""

import functools
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec
from types import ModuleType
from typing import Any, NamedTuple


class Change(NamedTuple):
    """What became of a module: its new path, and the new names of its contents.

    A key of `names` is `Name`, `Class.attribute` or `callable(argument, ...)`, with the class or
    the callable under its new name. The value of a `Name` may be `other.module:Name`.
    """

    path: str | None = None
    names: Mapping[str, str] = {}


# No rule needs this pattern any more.
GERMAN_MONTH = (
    "(?:Januar|Februar|März|April|Mai|Juni|Juli|August|September|Oktober|November|Dezember|Jänner)"
)

# By each module's old path within the package. A package's entry covers the modules in it.
MOVED: dict[str, Change] = {
    "api.model": Change(names={"Model(turns)": "runner"}),
    "api.speech": Change(names={"Speech(dictation, turns)": "text, runner"}),
    "api.turns": Change(
        "api.runner",
        {
            "Turns": "Runner",
            "Runner(rows)": "slots",
            "Runner.learn": "clone_voice",
            "Runner.clone_voice(order)": "request",
        },
    ),
    "cli.hosting": Change(names={"DEFAULT_ROUTER": "config.settings:DEFAULT_ROUTER"}),
    "cli.options": Change(names={"lasting_name": "absolute_if_path"}),
    "cluster.launch": Change(names={"run(posts)": "specs"}),
    "cluster.posts": Change("cluster.roles", {"router(doorway, lineup)": "bind, model_names"}),
    "cluster.seating": Change("cluster.placement"),
    "cluster.shape": Change(
        names={
            "Wishes": "ShapeRequest",
            "PATIENT_QUEUE_SECONDS": "config.settings:DEFAULT_QUEUE_SECONDS",
            "BRISK_QUEUE_SECONDS": "config.settings:SHORT_QUEUE_SECONDS",
            "plan_for(wishes)": "request",
            "plan(wishes)": "request",
            "plan_with_gpus(wishes)": "request",
            "limits(wishes)": "request",
        }
    ),
    "cluster.supervisor": Change(
        names={
            "Post": "ProcessSpec",
            "Supervisor.tend": "poll",
            "Supervisor.dismiss": "drain",
            "ProcessSpec(holder)": "current",
            "ProcessSpec.holder": "current",
            "Supervisor(posts)": "specs",
        }
    ),
    "engines.graphs": Change("runtime.onnx"),
    "engines.graphs.cuda": Change("runtime.cuda.provider"),
    "engines.graphs.resident": Change(
        "runtime.cuda.resident",
        {
            "put": "runtime.cuda.tensors:put",
            "zeros": "runtime.cuda.tensors:zeros",
            "Residence": "DeviceState",
            "Blueprint": "GraphSpec",
            "Port": "RowSpec",
            "DeviceState.weights_of(blueprint)": "spec",
            "Program(blueprint, residence)": "spec, device_state",
            "PrefixBank(port)": "spec",
        },
    ),
    "engines.graphs.resident_layers": Change("runtime.cuda.resident_layers"),
    "engines.graphs.room": Change(
        "runtime.cuda.memory", {"Needs": "MemoryEstimate", "for_slots(needs)": "estimate"}
    ),
    "engines.kokoro.breaks": Change("text.breaks"),
    "engines.graphs.sampling": Change(
        "runtime.sampling", {"GraphSampler": "runtime.onnx.depth:GraphSampler"}
    ),
    "engines.graphs.slots": Change("runtime.onnx.slots", {"SlotPool": "runtime.stepper:SlotPool"}),
    "engines.magpie.checkpoint": Change(names={"Window": "MemoryFile"}),
    "engines.magpie.decoder": Change(
        names={"Reading": "DecoderRow", "Decoder.prefill(reading)": "row"}
    ),
    "engines.magpie.depth": Change("runtime.depth"),
    "engines.magpie.source": Change(names={"recognises": "engines.magpie.detection:recognises"}),
    "engines.magpie.text.chinese": Change(
        names={"Chinese.compile(shelf)": "store", "Chinese.transcriber(shelf)": "store"}
    ),
    "engines.magpie.text.ipa": Change(
        names={"Ipa.compile(shelf)": "store", "Ipa.transcriber(shelf)": "store"}
    ),
    "engines.magpie.text.japanese": Change(
        names={"Japanese.compile(shelf)": "store", "Japanese.transcriber(shelf)": "store"}
    ),
    "engines.magpie.text.letters": Change(
        names={
            "Bytes.compile(shelf)": "store",
            "Bytes.transcriber(shelf)": "store",
            "Arabic.compile(shelf)": "store",
            "Arabic.transcriber(shelf)": "store",
        }
    ),
    "engines.magpie.text.recipe": Change(
        names={
            "Recipe": "TokenizerSpec",
            "TokenizerSpec.compile(shelf)": "store",
            "TokenizerSpec.transcriber(shelf)": "store",
        }
    ),
    "engines.magpie.text.settings": Change(names={"AnyRecipe": "AnyTokenizerSpec"}),
    "engines.magpie.text.tables": Change(names={"Shelf": "TableStore"}),
    "engines.piper.source": Change(names={"recognises": "engines.piper.detection:recognises"}),
    "engines.pocket.prompter": Change(names={"Opening": "Prompt", "Prompter.opening": "prompt"}),
    "engines.pocket.source": Change(names={"recognises": "engines.pocket.detection:recognises"}),
    "engines.pocket.voices": Change(
        names={"opening": "first_position", "opens_with": "matches_first_position"}
    ),
    "engines.seam": Change(names={"Learnt": "VoiceState"}),
    "frontdoor.access": Change("frontdoor.middleware.access"),
    "frontdoor.bodies": Change(
        "frontdoor.http.bodies",
        {
            "Audio": "synthesis.encoded_stream:EncodedStream",
            "encoded": "synthesis.encoded_stream:encoded",
        },
    ),
    "frontdoor.captions": Change("synthesis.captions"),
    "frontdoor.cartesia": Change(
        "frontdoor.realtime.cartesia_messages", {"Writing": "TextUpdate", "writing": "text_update"}
    ),
    "frontdoor.client": Change(
        names={"RouterClient(introduction)": "join", "RouterLink.open(order)": "request"}
    ),
    "frontdoor.cloner": Change("synthesis.cloning"),
    "frontdoor.connections": Change(
        "frontdoor.network.protocols",
        {
            "ImpatientProtocol": "HttpProtocol",
            "SpeechSocketProtocol": "WebSocketProtocol",
            "HttpProtocol.patience_seconds": "header_timeout",
        },
    ),
    "frontdoor.dictation": Change(
        "synthesis.text_stream",
        {
            "Dictation": "TextStream",
            "saying": "with_passages",
            "TextStream.next_order": "next_request",
            "with_passages(order)": "request",
            "TextStream(blank)": "template",
        },
    ),
    "frontdoor.errors": Change(names={"internal": "internal_error"}),
    "frontdoor.fields": Change("synthesis.fields"),
    "frontdoor.guard": Change(
        "frontdoor.middleware.limits",
        {"Guard": "RequestLimits", "RequestLimits(patience_seconds)": "client_timeout"},
    ),
    "frontdoor.listings": Change(
        "frontdoor.http.models",
        {
            "Health": "frontdoor.http.monitoring:Health",
            "Metrics": "frontdoor.http.monitoring:Metrics",
        },
    ),
    "frontdoor.narration": Change(
        "synthesis.context",
        {
            "Narration": "Context",
            "Audience": "EventSink",
            "Context.blame": "log_error",
            "Context.facts": "log_fields",
            "Context(studio, wanted, audience, facts)": "service, request, sink, log_fields",
        },
    ),
    "frontdoor.pages": Change("frontdoor.http.pages"),
    "frontdoor.playback": Change("synthesis.playback"),
    "frontdoor.policy": Change("config.policy"),
    "frontdoor.request": Change(
        "synthesis.request",
        {
            "SpeechRequest.blank_order": "template",
            "DEFAULT_SEED": "synthesis.schema:DEFAULT_SEED",
            "LONGEST_SEGMENT_PAUSE": "synthesis.schema:LONGEST_SEGMENT_PAUSE",
        },
    ),
    "frontdoor.speech": Change("frontdoor.http.speech", {"Speech(studio)": "service"}),
    "frontdoor.splice": Change("synthesis.resume_point", {"Splice": "ResumePoint"}),
    "frontdoor.stopping": Change("frontdoor.shutdown", {"Stopping": "ShutdownEvent"}),
    "frontdoor.stream": Change(
        "synthesis.stream",
        {
            "Wire": "RouterLink",
            "Stream.taken": "return_credit",
            "Stream(order, wire)": "request, link",
        },
    ),
    "frontdoor.studio": Change(
        "synthesis.service",
        {
            "Studio": "SpeechService",
            "voiced": "with_voice",
            "SpeechService.state": "voice_state",
            "SpeechService.account": "record",
            "SpeechService.speaker(wanted)": "request",
            "SpeechService.record(order, facts)": "request, log_fields",
            "with_voice(order)": "request",
        },
    ),
    "frontdoor.tracing": Change(
        "frontdoor.middleware.tracing", {"FACTS": "LOG_FIELDS", "log_line(facts)": "fields"}
    ),
    "frontdoor.uploads": Change("frontdoor.http.uploads"),
    "frontdoor.voices": Change("frontdoor.http.voices", {"Entry": "synthesis.voice_list:Entry"}),
    "frontdoor.websocket": Change(
        "frontdoor.realtime.websocket",
        {
            "PATH": "frontdoor.realtime.cartesia:PATH",
            "MAX_CONTEXTS": "frontdoor.realtime.connection:MAX_CONTEXTS",
            "WebSockets(studio, stopping)": "service, shutdown",
        },
    ),
    "frontdoor.wyoming": Change(
        "frontdoor.realtime.wyoming_server",
        {"WyomingServer(studio, stopping)": "service, shutdown"},
    ),
    "profiles.checks": Change(names={"plan(wishes)": "request"}),
    "qualify.bench": Change(
        names={
            "Contender": "Candidate",
            "race": "run_rounds",
            "brief": "initialize",
            "REFUSAL": "ERROR_PREFIX",
            "run_rounds(contenders)": "candidates",
            "initialize(contender, team)": "candidate, processes",
            "ask(team)": "processes",
        }
    ),
    "qualify.contender": Change("qualify.bench_runner"),
    "qualify.journal": Change(names={"Journal.recall": "load", "Journal.record": "save"}),
    "qualify.timeline": Change(names={"Heard": "ResponseTiming", "hear": "response_timing"}),
    "qualify.verify": Change(
        names={
            "Listener": "Transcriber",
            "examine(listener)": "transcriber",
            "word_error_rate(said, heard)": "references, transcripts",
        }
    ),
    "router.metrics": Change(
        names={
            "Metrics.introduce": "add_model",
            "Metrics.placed(order)": "request",
            "Metrics.render(roster)": "registry",
        }
    ),
    "router.roster": Change(
        "router.registry",
        {
            "Roster": "WorkerRegistry",
            "WorkerRegistry.objection": "conflict",
            "Worker.seat": "location",
        },
    ),
    "text.agreement": Change("text.languages.european.agreement"),
    "text.arithmetic": Change("text.languages.arithmetic"),
    "text.english": Change("text.languages.english"),
    "text.english.rules": Change(
        "text.languages.english.rules",
        {
            name: f"text.languages.rules:{name}"
            for name in ("Rule", "rule", "rewrite", "any_of", "is_common_fraction")
        },
    ),
    "text.international": Change("text.languages.international"),
    "text.layout": Change(names={"Layout": "LayoutParser", "Paragraphs": "PlainLayoutParser"}),
    "text.pauses": Change(
        names={
            "LONGEST_PAUSE": "MAX_PAUSE",
            "MOST_PAUSE_IN_A_TEXT": "MAX_TOTAL_PAUSE",
            "around_marks": "split_at_pause_marks",
            "Silence": "PendingPause",
            "PendingPause.ask": "add_explicit",
            "PendingPause.imply": "add_implied",
            "PendingPause.take_asked": "take_explicit",
        }
    ),
    "text.phrasebooks": Change("text.languages.phrasebooks"),
    "text.pieces": Change(names={"Pieces": "PieceSplitter"}),
    "text.sentences": Change(
        names={"Sentences": "SentenceSplitter", "SentenceSplitter(stops)": "detector"}
    ),
    "text.stops": Change(
        names={
            "Stops": "BoundaryDetector",
            "BoundaryDetector(wording)": "verbalizer",
            "BoundaryDetector.earn": "add_budget",
            "BoundaryDetector.ends_sentence(is_all)": "final",
        }
    ),
    "text.tags": Change(names={"Tags": "TagRewriter"}),
    "text.vocabularies": Change(
        "text.languages.european.vocabularies", {"GERMAN_MONTH": "moved:GERMAN_MONTH"}
    ),
    "text.wording": Change(names={"Wording": "Verbalizer", "Verbalizer.words": "verbalize"}),
    "voices.casting": Change(
        "voices.resolve",
        {"cast": "speaker_for", "learner": "model_for_cloning", "speaker_of": "model_for_voice"},
    ),
    "voices.names": Change(names={"for_new_voice(wish)": "requested"}),
    "wire.keys": Change(names={"Doorway": "BindAddress"}),
    "wire.messages": Change(names={"Order": "WorkerRequest"}),
    "wire.sockets": Change(names={"Switchboard": "RouterSocket", "RouterSocket(doorway)": "bind"}),
    "worker.alone": Change(
        "worker.offline",
        {
            "speak_alone": "speak_offline",
            "reports_alone": "reports_offline",
            "learn_alone": "learn_offline",
        },
    ),
    "worker.clones": Change(names={"CloneCache(most_bytes)": "max_bytes"}),
    "worker.lessons": Change(
        "worker.cloning", {"Lessons": "CloningJobs", "CloningJobs.add(order)": "request"}
    ),
    "worker.replica": Change(names={"Replica.learn(order)": "request"}),
    "worker.scheduler": Change(
        names={
            "brisk_width_after": "next_realtime_width",
            "next_realtime_width(brisk_width)": "realtime_width",
            "pick(brisk_width)": "realtime_width",
        }
    ),
    "worker.script": Change("worker.plan", {"lines": "segments_and_pauses"}),
    "worker.speaking": Change(
        "worker.active_request",
        {"Speaking": "ActiveRequest", "ActiveRequest.update_most": "update_mid_segment"},
    ),
}

_PREFIX = f"{__package__}."
_RENAMED = {_PREFIX + (to.path or old): to.names for old, to in MOVED.items() if to.names}


def new_name(name: str) -> str | None:
    """The current path of a module that has moved, or None."""
    old, inner = name.removeprefix(_PREFIX), ""
    while old and name.startswith(_PREFIX):
        if old in MOVED and (path := MOVED[old].path):
            return _PREFIX + path + inner
        old, _, last = old.rpartition(".")
        inner = f".{last}{inner}"
    return None


class MovedModules(MetaPathFinder, Loader):
    """An import hook that gives the new module for an old path, and adds its old names to it."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        if new := new_name(name):
            return ModuleSpec(name, self, origin=new) if find_spec(new) else None
        if name in _RENAMED and (spec := PathFinder.find_spec(name, path)) and spec.origin:
            spec.loader = _LoaderWithOldNames(name, spec.origin)
            return spec
        return None

    def exec_module(self, module: ModuleType) -> None:
        old, new = module.__name__, str(new_name(module.__name__))
        warnings.warn(f"{old} has moved to {new}", DeprecationWarning, stacklevel=2)
        sys.modules[old] = import_module(new)


class _LoaderWithOldNames(SourceFileLoader):
    """Load a module as usual, and then add the old names of its contents."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        names = _RENAMED[self.name]
        for old, new in names.items():
            path, _, arguments = old.removesuffix(")").partition("(")
            if arguments:
                renamed = zip(arguments.split(", "), new.split(", "), strict=True)
                _accept_old_arguments(module, path, dict(renamed))
            elif "." in old:
                owner, attribute = old.split(".")
                setattr(getattr(module, owner), attribute, _OldAttribute(old, new))
        vars(module)["__getattr__"] = functools.partial(_old_global, self.name, names)


class _OldAttribute:
    """A descriptor that forwards a class's old method or attribute to the new one."""

    def __init__(self, old: str, new: str) -> None:
        self._old, self._new = old, new

    def __get__(self, instance: object, owner: type) -> object:
        _warn(self._old, self._new)
        return getattr(owner if instance is None else instance, self._new)

    def __set__(self, instance: object, value: object) -> None:
        _warn(self._old, self._new)
        setattr(instance, self._new, value)


def _old_global(module: str, names: Mapping[str, str], old: str) -> object:
    if old not in names:
        raise AttributeError(f"module {module!r} has no attribute {old!r}")
    elsewhere, _, new = names[old].rpartition(":")
    home = _PREFIX + elsewhere if elsewhere else module
    _warn(old, f"{home}.{new}")
    return getattr(import_module(home), new)


def _accept_old_arguments(module: ModuleType, path: str, renamed: Mapping[str, str]) -> None:
    """Wrap a function, a method or a class's constructor."""
    first, _, method = path.partition(".")
    found = getattr(module, first)
    owner, name = (found, method or "__init__") if isinstance(found, type) else (module, first)
    function: Callable[..., object] = getattr(owner, name)

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> object:
        for old in keywords.keys() & renamed:
            _warn(f"{path}({old}=)", f"{renamed[old]}=")
            keywords[renamed[old]] = keywords.pop(old)
        return function(*arguments, **keywords)

    setattr(owner, name, call)


def _warn(old: str, new: str) -> None:
    warnings.warn(f"{old} is now {new}", DeprecationWarning, stacklevel=3)
