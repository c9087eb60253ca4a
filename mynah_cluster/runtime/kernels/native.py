"""Compile LLVM IR to an object file, and load that file's functions."""

import functools
import platform
import zlib
from typing import Any

from llvmlite import binding

from mynah_cluster.runtime.kernels.tiles import Tile


@functools.lru_cache(maxsize=8)  # graphs that differ only in their weights have the same code
def object_code(source: str, tile: Tile) -> bytes:
    machine, module = _machine(tile), binding.parse_assembly(source)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    options = binding.create_pipeline_tuning_options(speed_level=2)
    # The kernels are vectorised and unrolled as they are written.
    options.loop_vectorization = options.slp_vectorization = False
    options.loop_unrolling = options.loop_interleaving = False
    passes = binding.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    code = bytes(machine.emit_object(module))
    return code + _checksum(code)


class Library:
    """An object file, linked into this process for as long as this object lives."""

    def __init__(self, code: bytes, tile: Tile) -> None:
        if code[-4:] != _checksum(code[:-4]):  # LLVM would crash on it
            raise ValueError("the compiled code fails its checksum")
        machine = _machine(tile)
        self._engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
        self._engine.add_object_file(binding.ObjectFileRef.from_data(code))
        self._engine.finalize_object()

    def address(self, function: str) -> int:
        if not (address := int(self._engine.get_function_address(function))):
            raise ValueError(f"the compiled code has no function {function}")
        return address


def _checksum(code: bytes) -> bytes:
    return zlib.crc32(code).to_bytes(4, "little")


def _machine(tile: Tile) -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    # Only the tile's own features are used, whatever else the CPU has.
    features = [*tile.features, *(["fast-dpwssd"] if tile.accumulates else [])]
    is_x86 = platform.machine() == "x86_64"
    return binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        cpu="x86-64" if is_x86 else "generic",
        features=",".join(f"+{feature}" for feature in features),
        opt=2,
        # Only on Arm does llvmlite map code beside its constants. Elsewhere a model's weights may
        # come between them, so 32 bits cannot hold the distance.
        reloc="static" if is_x86 else "pic",
        codemodel="large" if is_x86 else "small",
        jit=True,
    )
