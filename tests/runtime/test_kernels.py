"""The decisions behind the kernels, apart from any machine code."""

import platform
import subprocess
import sys

import numpy as np
import pytest

from mynah_cluster.errors import ConfigError
from mynah_cluster.runtime import layers
from mynah_cluster.runtime.graph import Graph, Heads
from mynah_cluster.runtime.kernels import hartley, tiles
from mynah_cluster.runtime.kernels.fourier import FourierKernel
from mynah_cluster.runtime.kernels.fusion import fuse
from mynah_cluster.runtime.kernels.selection import Usage, select


def ones(*shape):
    return np.ones(shape, np.float32)


@pytest.mark.parametrize("size", [8, 12, 16, 24, 32])
def test_a_hartley_tile_is_a_convolution_and_no_factor_outgrows_its_bound(size):
    rng = np.random.default_rng(size)
    for taps in range(2, size):
        x, weight = rng.standard_normal(size), rng.standard_normal(taps)
        products = list(hartley.of_inputs(x)) * (hartley.of_taps(size, taps) @ weight)
        assert len(products) == hartley.product_count(size)
        outputs = hartley.to_outputs(products, size - taps + 1)
        assert outputs == pytest.approx(np.correlate(x, weight))
    matrix = np.array(list(hartley.of_inputs(np.eye(size))))
    assert np.square(matrix).sum(axis=1) == pytest.approx(size)


def test_a_residual_block_is_one_pass_over_memory_for_each_convolution():
    x, style = layers.sequence("x", 8), layers.vector("style", 8)
    h = x
    for _ in range(2):
        h = layers.conv(layers.snake(layers.instance_norm(h, style, 0.0), ones(8)), ones(8, 8, 3))
    result = layers.leaky_relu((h + x) / 3, 0.1)
    passes = [step for step in fuse(Graph(y=result)) if not step.result.is_vector]
    assert [type(step.anchor.op).__name__ for step in passes] == ["Input", "Conv", "Conv"]
    assert [step.is_measured for step in passes] == [True, True, False]
    assert passes[-1].result is result


@pytest.mark.parametrize(
    ("channels", "taps", "rate", "is_fourier"),
    [(128, 11, 120, True), (64, 5, 48, True), (128, 1, 120, False), (1024, 3, 1, False)],
)
def test_long_kernels_take_the_fourier_form_unless_their_weights_serve_few_rows(
    channels, taps, rate, is_fourier
):
    y = layers.conv(layers.sequence("x", channels, rate), ones(channels, channels, taps))
    kernel = select(fuse(Graph(y=y))[-1], tiles.TILES[0], set(), {}, Usage(frames=100))
    assert isinstance(kernel, FourierKernel) == is_fourier


def test_the_best_tile_is_chosen_by_instruction_set_unless_one_is_named(monkeypatch):
    monkeypatch.delenv("MYNAH_TILE", raising=False)
    monkeypatch.setattr(tiles.platform, "machine", lambda: "x86_64")
    avx512 = "avx2 fma f16c avx512f avx512bw avx512dq avx512vl"
    for features, name in {
        f"{avx512} avx512vnni avxvnni": "avx512-vnni",
        avx512: "avx512",
        "avx2 fma f16c avxvnni": "avx2-vnni",
        "avx sse2": "portable",
        "avx2 fma f16c": "avx2",
    }.items():
        present = dict.fromkeys(features.split(), True)
        monkeypatch.setattr(tiles.binding, "get_host_cpu_features", present.copy)
        assert tiles.chosen().name == name
    monkeypatch.setenv("MYNAH_TILE", "portable")
    assert tiles.chosen().name == "portable"
    monkeypatch.setenv("MYNAH_TILE", "avx512")
    with pytest.raises(ConfigError, match="MYNAH_TILE is 'avx512', but this CPU runs: avx2, port"):
        tiles.chosen()


@pytest.mark.parametrize(
    "misfit",
    [
        lambda x: layers.conv(x, ones(4, 5, 3)),
        lambda x: layers.conv(x, ones(4, 4, 3), stride=2),
        lambda x: layers.conv_transpose(x, ones(4, 4, 3), stride=2),
        lambda x: x + layers.sequence("other", 4, rate=2),
        lambda x: x * ones(3),
        lambda x: layers.attention(x, Heads(1, 4, 16), layer=0),
        lambda x: layers.cross_attention(x, 16, layer=0, bias=x),
        lambda x: layers.grouped_upsample(x, ones(4, 1, 4), ones(3)),
        lambda x: x[4:],
        lambda x: layers.sequence("short", 4, extra=-1),
        lambda x: Graph(y=x + layers.sequence("x", 1)),
    ],
)
def test_a_layer_that_does_not_fit_is_refused_when_it_is_written(misfit):
    with pytest.raises(ValueError):
        misfit(layers.sequence("x", 4))


_LINK_AMONG_LARGE_MAPS = """
import ctypes, mmap
from mynah_cluster.runtime.kernels import native, tiles

source = "define float @f(float %x) {\\n %y = fmul float %x, 3.0\\n ret float %y\\n}"
code = native.object_code(source, tile := tiles.chosen())
libc = ctypes.CDLL(None)
libc.mmap.restype, size, pointer = ctypes.c_ssize_t, ctypes.c_size_t, ctypes.c_void_p

def reserve(count):
    return libc.mmap(None, size(count), 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, size(0))

start = reserve(8 << 32)
while reserve(mmap.PAGESIZE) > start:  # fill every gap that would be used first
    pass
for n in range(8):
    libc.munmap(pointer(start + (n << 32)), size(mmap.PAGESIZE))
native.Library(code, tile).address("f")
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="assumes its layout of memory")
def test_code_links_where_the_free_pages_are_gigabytes_apart():
    """As they are between a large model's weights. LLVM would abort the process."""
    subprocess.run([sys.executable, "-c", _LINK_AMONG_LARGE_MAPS], check=True)
