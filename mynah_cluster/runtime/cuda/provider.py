"""Open sessions on ONNX Runtime's CUDA provider. Any fallback to the CPU is an error."""

import contextlib
import functools
import io
from collections.abc import Iterator, Mapping
from importlib import metadata
from pathlib import Path

import onnxruntime

from mynah_cluster.catalog import Device
from mynah_cluster.errors import ConfigError, DeviceError, first_line
from mynah_cluster.host import gpu_runtime
from mynah_cluster.runtime.onnx import sessions
from mynah_cluster.runtime.onnx.builder import Graph

PROVIDER = "CUDAExecutionProvider"
WHEELS = ("onnxruntime", "onnxruntime-gpu")
INSTALL = gpu_runtime.INSTALL
_OUT_OF_MEMORY_MESSAGES = ("out of memory", "failed to allocate", "alloc_failed")
# A wrong driver, library or wheel. Any other failure to start may pass.
_INSTALLATION_MESSAGES = (
    "driver version is insufficient",
    "no kernel image",
    "unsupported toolchain",
    "cannot open shared object",
    "failed to load",
    "unknown provider",
    "could not find an implementation",
)


def installed_wheels() -> set[str]:
    """Return the wheels whose files `import onnxruntime` may have read."""
    if Path(onnxruntime.__file__).is_relative_to(gpu_runtime.folder()):
        return {"onnxruntime-gpu"}
    return {wheel for wheel in WHEELS if any(metadata.distributions(name=wheel))}


def wheel_problem(wheels: set[str], has_provider: bool) -> str | None:
    if not has_provider and gpu_runtime.is_installed():
        return (
            "ONNX Runtime's GPU wheel was installed for another release of mynah, "
            f"and is not in use; run: {INSTALL}"
        )
    if wheels == set(WHEELS):
        return (
            "onnxruntime and onnxruntime-gpu are both installed, and each overwrites the other's "
            f"files; run: {INSTALL}"
        )
    return None if has_provider else f"this ONNX Runtime has no CUDA provider; run: {INSTALL}"


def has_provider() -> bool:
    return PROVIDER in onnxruntime.get_available_providers()


def require_provider() -> None:
    """Raise ConfigError without a CUDA provider. Both wheels work if the GPU's came last."""
    if not has_provider():
        raise ConfigError(str(wheel_problem(installed_wheels(), has_provider=False)))


def start() -> sessions.Session:
    """Initialise CUDA, and return a session that computes nothing of use."""
    graph = Graph(Path("probe"))
    graph.output("y", graph.input("x", [1]).op("Relu"))
    return open_session(graph.serialize(), replays=False)


def open_session(graph: bytes, replays: bool) -> sessions.Session:
    """Open a session. With `replays`, each batch width is captured as a CUDA graph."""
    options = sessions.as_built(threads=1)
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    # Nodes then run as they were added. By default, states are saved last, which holds all inputs.
    options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
    settings = {
        "enable_cuda_graph": int(replays),
        "arena_extend_strategy": "kSameAsRequested",
        "enable_cudnn": 0,  # so that the kernels are the same whether or not it is installed
    }
    try:
        session = _open(graph, options, settings)
    except (ConfigError, DeviceError):
        if replays:
            open_session(graph, replays=False)  # its error can name the node that prevents capture
        raise
    if on_cpu := sorted(set(_operators_on_the_cpu(session))):
        raise ConfigError(
            f"{', '.join(on_cpu)} would run on the CPU, with a copy each way in every step; "
            f"install the release whose CUDA kernels the graphs are built for: {INSTALL}"
        )
    return session


def open_published(graph: Path, device: Device) -> sessions.Session:
    """Open a graph that is not ours. It may use cuDNN, and compute its shapes on the CPU."""
    options = sessions.as_built(threads=1)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    if device == "cpu":
        return sessions.Session(graph, options)
    # Each length is a new shape, and the default is to time every algorithm for each.
    return _open(graph, options, {"cudnn_conv_algo_search": "HEURISTIC"})


def _open(
    graph: Path | bytes, options: onnxruntime.SessionOptions, settings: Mapping[str, object]
) -> sessions.Session:
    options.enable_mem_pattern = False  # it would keep a block of memory for every width
    settings = {**settings, "use_tf32": 0}  # the layers that are kept in float need all of its bits
    load_error = _load_libraries()
    try:
        session = sessions.Session(graph, options, (PROVIDER, settings))
    except Exception as error:
        if is_out_of_memory(error):
            raise
        if any(message in str(error).lower() for message in _INSTALLATION_MESSAGES):
            raise _cannot_start(first_line(error)) from None
        raise DeviceError(f"the CUDA provider failed to start: {first_line(error)}") from None
    if PROVIDER not in session.get_providers():
        raise _cannot_start(load_error or "ONNX Runtime fell back to the CPU")
    return session


def is_out_of_memory(error: Exception) -> bool:
    return any(message in str(error).lower() for message in _OUT_OF_MEMORY_MESSAGES)


def _operators_on_the_cpu(session: sessions.Session) -> Iterator[str]:
    for part in session.get_provider_graph_assignment_info():
        if part.ep_name != PROVIDER:
            yield from (node.op_type for node in part.get_nodes())


@functools.cache
def _load_libraries() -> str:
    """Load CUDA's libraries from pip's wheels. Return the first warning that this printed."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        onnxruntime.preload_dlls(cuda=True, cudnn=True)
    return printed.getvalue().partition("\n")[0]


def _cannot_start(why: str) -> ConfigError:
    return ConfigError(
        f"the CUDA provider cannot start: {why}; it needs NVIDIA driver 580 or newer, "
        f"and CUDA 13's libraries, which come with: {INSTALL}"
    )
