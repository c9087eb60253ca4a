"""The table of settings: every flag, environment variable and file key of the server commands.

To add a setting, add a field to the section that reaches the code that needs it, and read it there:

    WorkerConfig      a worker reads it from its `WorkerSettings`
    RouterConfig      the router reads it from its `Limits`
    FrontDoorConfig   the front door reads it from its `Policy`
    any other         the command reads it from its `Config`

Then run `python -m mynah_cluster.config.reference > docs/settings.md`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from mynah_cluster import logs
from mynah_cluster.catalog import Device, Precision
from mynah_cluster.config.declaration import COMMANDS, OnRouter, flag_name, section, setting
from mynah_cluster.errors import ConfigError
from mynah_cluster.voices import samples
from mynah_cluster.voices.store import DEFAULT_MAX_VOICES

PerfMode = Literal["off", "fast"]

API_KEY_VARIABLE = "MYNAH_API_KEY"  # a secret, so it has no flag and no key in a file
MODEL_HELP = "a name from `mynah models`, a model's folder, or a Piper .onnx file"
DEFAULT_ROUTER = "ipc:///run/mynah/router"
DEFAULT_MAX_BATCH = 8
DEFAULT_SLOTS = 16
DEFAULT_GPU_SLOTS = 256
DEFAULT_GPU_THREADS = 2  # one runs the steps, and the other sends audio and clones voices
DEFAULT_QUEUE_SECONDS = 120.0
SHORT_QUEUE_SECONDS = 2.0  # with a stated capacity, a caller should soon hear that it is reached
MAX_SLOTS = 8192
MAX_FLOW_STEPS = 32
LONGEST_SEGMENT_PAUSE = 2
LOWEST_LUFS, HIGHEST_LUFS = -40, -14  # above that, most of any further gain goes to the limiter
MAX_VOLUME = 10
_DAY = 86_400


@section("model", "serve", "workers")
class ModelChoice:
    """Which models are served."""

    model: tuple[str, ...] = setting(
        (),
        f"{MODEL_HELP}; the first is the default model",
        default_help="pocket/english; `workers` has no default",
        path="if it exists",
        commands=("serve", "router", "workers"),
        on_router=OnRouter(
            "a model's name as /v1/models lists it; sets the order, and the first is the default",
            "the order in which workers join",
            needs_role_table=True,
        ),
    )
    profile: str | None = setting(
        None,
        "a profile's file, or a name from `mynah profile list`; it fixes the model, the workers "
        "and --max-streams",
        path="if it exists",
    )
    model_memory: float | None = setting(
        None,
        "with more models than workers: the size of those that each worker keeps loaded",
        default_help="half of the host's memory, divided among its workers",
        low=0,
        high=1_000_000,
        metavar="GIB",
    )


@section("performance options", "serve", "workers")
class PerfOptions:
    """Optimisations that may change audio or memory use. None leaves one to `perf_mode`."""

    cuda_graphs: bool | None = setting(
        None, "replay a GPU's step as a recorded CUDA graph", default_help="by --perf-mode"
    )
    int8_kv: bool | None = setting(
        None, "keep Pocket's attention cache in 8 bits, which changes the audio", default_help="off"
    )
    contiguous_kv: bool | None = setting(
        None, "give each of Pocket's slots on a GPU its own copy of the voice", default_help="off"
    )
    fused_depth: bool | None = setting(
        None,
        "run a depth loop of Magpie or Breeze as one launch, with the same audio",
        default_help="by --perf-mode",
    )


@section("model", "serve", "workers")
class ModelConfig(PerfOptions):
    """How a model is converted and run. Every command that loads a model has these flags."""

    device: Device = setting("cpu", "where the model runs; cuda is an NVIDIA GPU")
    precision: Precision | None = setting(
        None,
        "the model's arithmetic; f32 is the reference, and mixed and int8 run on mynah's kernels",
        default_help="int8 for Magpie, Breeze and the large Pockets, else mixed; f16 on a GPU",
    )
    flow_steps: int = setting(
        1, "steps of Pocket's flow solver for each frame", low=1, high=MAX_FLOW_STEPS
    )
    perf_mode: PerfMode = setting(
        "off", "fast turns on the options that keep the audio's bytes, unless set by name"
    )


@section("workers", "serve", "workers")
class ShapeConfig:
    """How many workers this host runs, and their size. With GPUs, the first four are theirs."""

    workers: int | None = setting(
        None,
        "worker processes in total; they take the models in turn, or share them if too few",
        default_help="as many as fit the CPUs, or one for each GPU",
        low=1,
    )
    threads: int | None = setting(
        None,
        "CPUs that each worker is pinned to",
        default_help=f"1; {DEFAULT_GPU_THREADS} for a GPU worker; up to 16 for Breeze alone",
        low=1,
    )
    max_batch: int | None = setting(
        None,
        "streams that a worker runs in one step",
        default_help=f"{DEFAULT_MAX_BATCH}, or every slot on a GPU",
        low=1,
        high=MAX_SLOTS,
    )
    slots: int | None = setting(
        None,
        "streams that a worker holds at once",
        default_help=f"{DEFAULT_SLOTS}; on a GPU {DEFAULT_GPU_SLOTS}, but 64 for Magpie and 16 for "
        "Breeze; or enough for --max-streams",
        low=1,
        high=MAX_SLOTS,
    )
    gpus: tuple[int, ...] | None = setting(
        None, "with --device cuda: the GPUs to use, as nvidia-smi numbers them", default_help="all"
    )
    cpu_workers: int = setting(0, "with --device cuda: extra workers on one CPU each", low=0)
    cpu_slots: int = setting(  # the default is about what one core can speak in real time
        4, "with --device cuda: the slots of each CPU worker", low=1, high=MAX_SLOTS
    )


@section("workers", "serve", "workers")
class WorkerConfig:
    """What each worker process receives."""

    park_after: float = setting(
        5.0,
        "a stream that is not read for this long finishes its segment and frees its slot",
        low=0,
        high=_DAY,
        metavar="SECONDS",
    )


@section("admission", "serve", "router")
class RouterConfig:
    """What the router process receives."""

    max_streams: int | None = setting(
        None,
        "streams that this host's workers are given at once; the rest queue",
        default_help="the profile's, or every slot",
        low=1,
        commands=("serve", "router", "workers"),
        on_router=OnRouter(
            "streams admitted at once over all hosts; the rest queue", "what the workers offer"
        ),
    )
    max_queue: int = setting(256, "requests that may wait for a slot", low=0, high=100_000)


@section("admission", "serve", "router")
class TimeoutConfig:
    """How long a request may queue, and how long a process may be silent."""

    queue_timeout: float | None = setting(
        None,
        "how long a request waits for a slot before it gets a 503",
        default_help=f"{DEFAULT_QUEUE_SECONDS:g}, or {SHORT_QUEUE_SECONDS:g} with --max-streams",
        low=0,
        high=_DAY,
        metavar="SECONDS",
    )
    heartbeat_timeout: float = setting(
        5.0,
        "restart a process that sends no heartbeat for this long; keep it above the longest step",
        low=2,
        high=3_600,
        group="supervision and logs",
        commands=COMMANDS,
        metavar="SECONDS",
    )


@section("supervision and logs", *COMMANDS)
class LogConfig:
    """How every process writes its log."""

    log_format: logs.Format = setting(
        "text", "json writes one object on each line", parser_checks_choices=True
    )


@section("listening", "serve", "frontdoor")
class ListenConfig:
    """The front door's ports and processes."""

    host: str = setting("127.0.0.1", "the address to listen on")
    port: int = setting(8080, "the HTTP port; 0 takes a free one", low=0, high=65535)
    wyoming_port: int | None = setting(
        None,
        "also serve Wyoming, for Home Assistant (usually 10200); it has no authentication",
        low=0,
        high=65535,
    )
    wyoming_host: str | None = setting(
        None, "the address of the Wyoming port", default_help="--host", metavar="HOST"
    )
    zeroconf: bool = setting(False, "announce the Wyoming port, so that Home Assistant finds it")
    zeroconf_name: str | None = setting(
        None,
        "the name that --zeroconf announces, by which Home Assistant knows this server",
        default_help="mynah-HOSTNAME-PORT",
        metavar="NAME",
    )
    processes: int = setting(1, "front-door processes", low=1, high=256, commands=("frontdoor",))


@section("access", "serve", "frontdoor")
class AccessConfig:
    """Who may call the front door. `Policy.access` is made from these."""

    api_key_file: str | None = setting(
        None,
        "a file with an API key on each line, which a name and limits may follow; "
        f"{API_KEY_VARIABLE} gives one more",
        metavar="FILE",
        path="always",
    )
    allow_no_key: bool = setting(False, "listen beyond loopback without any API key")
    public_lists: Literal["off", "presets", "all"] = setting(
        "off",
        "list models and preset voices without a key, for Open WebUI; all adds cloned voices",
        bare_value="presets",
        parser_checks_choices=True,
    )
    cors_origin: tuple[str, ...] = setting(
        (), "a site whose pages may call the API, or * for any", metavar="ORIGIN"
    )
    allowed_hosts: tuple[str, ...] = setting(
        (),
        "answer only to these host names, localhost and IP addresses, which stops DNS rebinding",
        default_help="any name",
        metavar="NAME,NAME",
    )


@section("voices and text", "serve", "frontdoor")
class NamingConfig:
    """Aliases and pronunciations as the operator writes them. `Policy` has them parsed."""

    voice_alias: tuple[str, ...] = setting(
        (), "another name for a voice, as in alloy=marius", metavar="NAME=TARGET"
    )
    model_alias: tuple[str, ...] = setting(
        (), "another name for a model, as in tts-1-hd=pocket/french", metavar="NAME=TARGET"
    )
    pronunciations: str | None = setting(
        None, "a file of `written = spoken` lines", metavar="FILE", path="always"
    )


@section("voices and text", "serve", "frontdoor")
class FrontDoorConfig:
    """What each front-door process receives."""

    segment_pause: float = setting(
        0.0,
        "silence added between segments",
        low=0,
        high=LONGEST_SEGMENT_PAUSE,
        metavar="SECONDS",
    )
    loudness: float | None = setting(
        None,
        "bring every voice to this loudness, such as -16",
        default_help="each voice's own",
        low=LOWEST_LUFS,
        high=HIGHEST_LUFS,
        metavar="LUFS",
    )
    volume: float = setting(
        1.0, "multiply the samples by this, after --loudness", low=0, high=MAX_VOLUME, metavar="X"
    )
    data_dir: str | None = setting(
        None,
        "where cloned voices are kept",
        default_help="MYNAH_DATA_DIR, or ~/.local/share/mynah",
        metavar="FOLDER",
        path="always",
    )
    clone_seconds: float = setting(
        samples.DEFAULT_SECONDS,
        "how much of a recording is used to clone a voice with Pocket",
        low=samples.SHORTEST_SECONDS,
        high=samples.LONGEST_SECONDS,
        metavar="SECONDS",
    )
    max_voices: int = setting(
        DEFAULT_MAX_VOICES, "cloned voices that are kept; 0 turns uploads off", low=0, high=100_000
    )
    client_timeout: float = setting(
        60.0,
        "drop a client, or end a context, that neither sends nor reads for this long",
        low=1,
        high=_DAY,
        group="listening",
        metavar="SECONDS",
    )
    max_connections: int = setting(
        4096,
        "HTTP and WebSocket connections of each front-door process; idle ones are dropped first",
        low=2,
        high=1_000_000,
        group="listening",
    )
    max_reply_seconds: float = setting(
        10_800.0,
        "the most audio in a reply that is not streamed",
        low=1,
        high=_DAY,
        group="listening",
        metavar="SECONDS",
    )
    quiet: bool = setting(
        False, "log only the requests that the server fails", group="supervision and logs"
    )
    log_text: bool = setting(False, "log each request's text", group="supervision and logs")


@section("connection to the router", "workers", "frontdoor")
class LinkConfig:
    """How roles that run as separate commands reach each other."""

    bind: tuple[str, ...] = setting(
        (DEFAULT_ROUTER,),
        "where the router listens: ipc://PATH or tcp://HOST:PORT",
        metavar="ADDRESS",
        commands=("router",),
    )
    router: str = setting(
        DEFAULT_ROUTER, "the router's address: ipc://PATH or tcp://HOST:PORT", metavar="ADDRESS"
    )
    key: str | None = setting(
        None,
        "for TCP: this role's own .key_secret file, from `mynah keys`",
        metavar="FILE",
        path="always",
        commands=("router", "workers", "frontdoor"),
    )
    router_key: str | None = setting(
        None, "for TCP: the router's public .key file", metavar="FILE", path="always"
    )
    allow: str | None = setting(
        None,
        "for TCP: a folder with the public .key file of each host that may join",
        metavar="FOLDER",
        path="always",
        commands=("router",),
    )


class Source(NamedTuple):
    """Where a value came from."""

    kind: Literal["flag", "environment", "file", "profile"]
    label: str  # the setting as it was written there, for messages


@dataclass(frozen=True, kw_only=True)
class Config(
    ModelChoice,
    ModelConfig,
    ShapeConfig,
    WorkerConfig,
    RouterConfig,
    TimeoutConfig,
    LogConfig,
    ListenConfig,
    AccessConfig,
    NamingConfig,
    FrontDoorConfig,
    LinkConfig,
):
    """Every setting's value for one command. Those that it does not take have their defaults."""

    sources: Mapping[str, Source] = field(default_factory=dict)  # by name, except for defaults
    invalid: frozenset[str] = frozenset()  # reported as problems, and left at their defaults
    notes: tuple[str, ...] = ()  # for the log, once its format is set

    def label(self, name: str) -> str:
        """Name a setting in a message: as the flag, variable or file key that set it."""
        return self.sources[name].label if name in self.sources else flag_name(name)

    def require_valid(self, *names: str) -> None:
        """Leave a `with problems` block whose checks would only be of stand-in defaults."""
        if self.invalid.intersection(names):
            raise ConfigError  # it adds no problem: the bad values are already listed
