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
    def __init__(
        self, graph: Path | bytes, options: onnxruntime.SessionOptions, provider: object = _CPU
    ) -> None:
        self._name, source = ("", graph) if isinstance(graph, bytes) else (graph.stem, str(graph))
        if _profile_folders:
            options.enable_profiling = True
            options.profile_file_prefix = str(_profile_folders[-1] / self._name)
        super().__init__(source, options, [provider], enable_fallback=False)
        release_freed_memory()  # loading packs each weight again, only to look up the mapped copy

    def compute(self, offered: Mapping[str, Any]) -> dict[str, Any]:
        """All the outputs by name, from those of the offered values that the graph takes."""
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
    """Sessions that open meanwhile write ONNX Runtime's profile to `folder` when they are freed."""
    _profile_folders.append(folder)
    try:
        yield
    finally:
        _profile_folders.pop()


def describe_runtime() -> str:
    return f"{onnxruntime.__version__}, with {' '.join(onnxruntime.get_available_providers())}"


def runtime_identity() -> str:
    """What a compiled graph is specific to."""
    return f"{onnxruntime.__version__} {instruction_set()}"


def compile_graph(source: Path, target: Path, optimise: bool = True) -> None:
    """Optimise and pack the graph at `source`. Raises OSError when the disk refuses the result.

    Graphs that must agree to the bit go unoptimised, as the same layer may be fused in only one.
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
    """To an .onnx file beside its own, which is then of no more use."""
    graph.path.write_bytes(graph.serialize())
    compile_graph(graph.path, graph.path.with_suffix(".onnx"), optimise)
    graph.path.unlink()
    graph.weights.path.unlink(missing_ok=True)


def open_session(graph: Path | bytes, threads: int) -> Session:
    return Session(graph, as_built(threads))


def open_stage(graph: Path, name: str, threads: int = 1) -> Session:
    """One of many sessions that take turns, timed as `name`. It keeps no memory between runs."""
    options = as_built(threads)
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    session = Session(graph, options)
    session._name = name
    return session


def as_built(threads: int) -> onnxruntime.SessionOptions:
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
    """ONNX Runtime does not say why a write failed, so write again and let the system say."""
    with path.open("ab") as file:
        file.write(bytes(1 << 20))
        file.flush()
        os.fsync(file.fileno())
