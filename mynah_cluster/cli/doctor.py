"""Show this host's CPUs, memory, GPUs and kernel speed, and what to fix."""

import os
import platform
import shutil
from argparse import ArgumentParser, Namespace
from pathlib import Path

from mynah_cluster import __version__
from mynah_cluster.errors import ConfigError
from mynah_cluster.table import print_table


def add_arguments(parser: ArgumentParser) -> None:
    pass


def run(arguments: Namespace) -> None:
    from mynah_cluster.engines import cache
    from mynah_cluster.host import cpus, gpus, machine
    from mynah_cluster.qualify.doctor import advice, gpu_advice
    from mynah_cluster.runtime.cuda import provider
    from mynah_cluster.runtime.kernels import tiles
    from mynah_cluster.runtime.onnx import meter, sessions

    host, load, limits = machine.detect(), os.getloadavg()[0], meter.matmul_limits()
    existing = next(filter(Path.exists, [cache.root(), *cache.root().parents]))
    free_gib = shutil.disk_usage(existing).free / 2**30
    try:
        cards, no_gpu = gpus.detect(), ""
    except ConfigError as error:
        cards, no_gpu = [], str(error)
    quota = host.cpus.quota
    print_table(
        [f"mynah {__version__}", f"Python {platform.python_version()} on {platform.platform()}"],
        [
            ["CPU", f"{host.cpu_name}, {host.architecture}"],
            ["instruction sets", " ".join(host.instruction_sets) or "none that matter"],
            ["CPUs allowed", " ".join(map(str, sorted(host.cpus.allowed)))],
            ["cgroup quota", f"{quota:g} CPUs" if quota else "none"],
            [
                "default shape",
                f"{len(host.cpus.usable)} worker(s) on {host.physical_cores} core(s)",
            ],
            ["NUMA nodes", str(len(host.numa_nodes) or 1)],
            ["memory", f"{host.memory_gib:.1f} GiB"],
            ["open files", str(host.open_files)],
            ["our kernels", tiles.chosen().summary],
            ["ONNX Runtime", sessions.describe_runtime()],
            *([[f"GPU {gpu.index}", gpu.summary] for gpu in cards] or [["GPUs", "none"]]),
            ["f32 kernel", f"{limits['f32'] / 1e9:.0f} GMAC/s a core"],
            ["cache", f"{cache.root()}, {free_gib:.0f} GiB free"],
        ],
    )
    governor = cpus.read(Path("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor")).strip()
    fixes = [
        *advice(host, free_gib, load, governor),
        *gpu_advice(cards, no_gpu, provider.installed_wheels(), provider.has_provider()),
    ]
    print("", *[f"- {fix}" for fix in fixes] or ["Nothing to fix."], sep="\n")
