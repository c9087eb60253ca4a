"""ONNX Runtime sessions whose weights are held once per host.

A graph is optimised once, and saved with its weights already packed for this CPU's kernels. Every
worker then maps that file instead of packing a private copy.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import onnxruntime

from mynah_cluster.errors import ModelError, first_line
from mynah_cluster.host.cpus import instruction_set
from mynah_cluster.host.memory import release_freed_memory
from mynah_cluster.runtime import usage

if TYPE_CHECKING:
    from mynah_cluster.runtime.onnx.builder import Graph

_CPU = "CPUExecutionProvider"
_FATAL_ONLY = 4  # its errors reach us as exceptions


seconds_in = usage.seconds_in
_profile_folders: list[Path] = []


class Session(onnxruntime.InferenceSession):  # type: ignore[misc]
    """An ONNX Runtime session that records its run time under the graph's name."""

    def __init__(
        self, graph: Path | bytes, options: onnxruntime.SessionOptions, provider: object = _CPU
    ) -> None:
        self._name, source = ("", graph) if isinstance(graph, bytes) else (graph.stem, str(graph))
        if _profile_folders:
            options.enable_profiling = True
            options.profile_file_prefix = str(_profile_folders[-1] / self._name)
        super().__init__(source, options, [provider], enable_fallback=False)
        release_freed_memory()  # loading packs each weight again, then drops it for the mapped copy

    def compute(self, offered: Mapping[str, Any]) -> dict[str, Any]:
        """Run the graph on those `offered` values that it takes, and return its outputs by name."""
        feed = {each.name: offered[each.name] for each in self.get_inputs()}
        names = [each.name for each in self.get_outputs()]
        return dict(zip(names, self.run(None, feed), strict=True))

    def run(self, *arguments: Any) -> Any:
        with usage.timed(self._name):
            return super().run(*arguments)

    def run_with_iobinding(self, *arguments: Any) -> None:
        with usage.timed(self._name):
            super().run_with_iobinding(*arguments)


@contextmanager
def profiling(folder: Path) -> Iterator[None]:
    """Make sessions opened in this block write ONNX Runtime's profile to `folder` when freed."""
    _profile_folders.append(folder)
    try:
        yield
    finally:
        _profile_folders.pop()


def describe_runtime() -> str:
    return f"{onnxruntime.__version__}, with {' '.join(onnxruntime.get_available_providers())}"


def runtime_identity() -> str:
    """Return a cache key for the runtime version and instruction set that graphs are packed for."""
    return f"{onnxruntime.__version__} {instruction_set()}"


def compile_graph(source: Path, target: Path, optimise: bool = True) -> None:
    """Optimise and pack the graph at `source`. Raises OSError when the disk refuses the result.

    Turn `optimise` off for graphs that must agree bit for bit, as they could be fused differently.
    """
    packed = target.with_suffix(".packed")
    options = _options(threads=1) if optimise else as_built(threads=1)
    options.optimized_model_filepath = str(target)
    for key, value in {
        "optimized_model_external_initializers_file_name": packed.name,
        "optimized_model_external_initializers_min_size_in_bytes": "1024",
        "save_external_prepacked_constant_initializers": "1",
    }.items():
        options.add_session_config_entry(f"session.{key}", value)
    try:
        Session(source, options)
        open_session(target, threads=1)  # a short write can pass unreported
    except Exception as error:
        _raise_if_unwritable(packed)
        raise ModelError(f"ONNX Runtime rejects the model: {first_line(error)}") from None


def compile_built(graph: "Graph", optimise: bool = True) -> None:
    """Compile a built graph to an .onnx file beside it, and delete its source files."""
    graph.path.write_bytes(graph.serialize())
    compile_graph(graph.path, graph.path.with_suffix(".onnx"), optimise)
    graph.path.unlink()
    graph.weights.path.unlink(missing_ok=True)


def open_session(graph: Path | bytes, threads: int) -> Session:
    return Session(graph, as_built(threads))


def open_stage(graph: Path, name: str, threads: int = 1) -> Session:
    """Open one of many sessions that run in turn, timed as `name`. It keeps no memory arena."""
    options = as_built(threads)
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    session = Session(graph, options)
    session._name = name
    return session


def as_built(threads: int) -> onnxruntime.SessionOptions:
    """Return session options that run a graph as it is, with no further optimisation."""
    options = _options(threads)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return options


def _options(threads: int) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    # Left unset, the pool would pin its threads to CPUs outside the worker's own.
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    # A worker's sessions take turns on its cores, so none may spin between calls.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def _raise_if_unwritable(path: Path) -> None:
    """Write to the file to get the OSError, since ONNX Runtime does not say why a write failed."""
    with path.open("ab") as file:
        file.write(bytes(1 << 20))
        file.flush()
        os.fsync(file.fileno())
