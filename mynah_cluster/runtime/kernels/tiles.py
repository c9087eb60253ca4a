"""The register tile of each instruction set, and the choice of one for this CPU.

A tile holds rows x vectors of sums in registers. It broadcasts one activation of each row, and
multiplies those by vectors of packed weights. Everything else in the kernels is the same for all.
"""

import os
import platform
from dataclasses import dataclass, replace

from llvmlite import binding

from mynah_cluster.errors import ConfigError, quoted

_MAX_ROWS = 12
_AVX2 = ("avx2", "fma", "f16c")
_AVX512 = (*_AVX2, "avx512f", "avx512bw", "avx512dq", "avx512vl")


@dataclass(frozen=True)
class Tile:
    """The shape and the multiply instruction of a matrix product's inner loop."""

    name: str
    features: tuple[str, ...]  # as LLVM names them
    lanes: int  # 32-bit values in a vector
    rows: int
    vectors: int
    # The LLVM intrinsic that multiplies pairs of 16-bit integers. Without one, products are floats.
    pair_product: str | None = None
    accumulates: bool = False  # whether that intrinsic also adds to the sum
    # The rows of the tile in Winograd's form, on CPUs that add faster than they multiply.
    winograd_rows: int | None = None
    is_winograd: bool = False

    @property
    def is_integer(self) -> bool:
        return self.pair_product is not None

    @property
    def converts_halves(self) -> bool:
        """Whether one instruction converts between 16-bit and 32-bit floats."""
        return "f16c" in self.features or platform.machine() != "x86_64"

    @property
    def width(self) -> int:
        return self.lanes * self.vectors

    @property
    def summary(self) -> str:
        products = "16-bit integers" if self.is_integer else "floats"
        return f"the {self.name} tile: {self.rows} rows by {self.width} outputs, in {products}"

    def fitted(self, columns: int, precise: bool) -> "Tile":
        """Reshape the tile to the widest form that pads these columns by an eighth at most."""
        needed = -(-columns // self.lanes)
        vectors = next(n for n in range(self.vectors, 0, -1) if -needed % n <= needed // 8)
        rows = min(_MAX_ROWS, self.rows * self.vectors // vectors)
        product = None if precise else self.pair_product
        return replace(self, rows=rows, vectors=vectors, pair_product=product)

    def for_large_matrix(self) -> "Tile":
        """Return the tile in Winograd's form, if it has one."""
        if not (self.winograd_rows and self.is_integer):
            return self
        return replace(self, rows=self.winograd_rows, is_winograd=True)


# The best first. The choice never rests on a timing, so that a host's audio stays the same.
TILES = (
    Tile("avx512-vnni", (*_AVX512, "avx512vnni"), 16, 6, 4, "x86.avx512.vpdpwssd.512", True),
    Tile("avx512", _AVX512, 16, 6, 4, "x86.avx512.pmaddw.d.512"),
    Tile("avx2-vnni", (*_AVX2, "avxvnni"), 8, 6, 2, "x86.avx512.vpdpwssd.256", True),
    Tile("avx2", _AVX2, 8, 6, 2, "x86.avx2.pmadd.wd", winograd_rows=4),
    # Arm has 32 vector registers, and x86 without AVX has 16.
    Tile("portable", (), 4, 6, 2 if platform.machine() == "x86_64" else 4),
)


def runnable() -> list[Tile]:
    """Return the tiles that this CPU and its operating system support, the best first."""
    present = binding.get_host_cpu_features() if platform.machine() == "x86_64" else {}
    return [tile for tile in TILES if all(present.get(each) for each in tile.features)]


def chosen() -> Tile:
    """Return the best tile, unless MYNAH_TILE names another."""
    tiles = {tile.name: tile for tile in runnable()}
    name = os.environ.get("MYNAH_TILE") or next(iter(tiles))
    if name not in tiles:
        raise ConfigError(f"MYNAH_TILE is {quoted(name)}, but this CPU runs: {', '.join(tiles)}")
    return tiles[name]
