"""Show this host's CPUs, memory, GPUs and kernel speed, and what to fix."""

import os
import platform
import shutil
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from mynah_cluster import __version__
from mynah_cluster.errors import ConfigError
from mynah_cluster.table import add_json_flag, print_json, print_table


def add_arguments(parser: ArgumentParser) -> None:
    add_json_flag(parser)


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
    governor = cpus.read(Path("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor")).strip()
    fixes = [
        *advice(host, free_gib, load, governor),
        *gpu_advice(cards, no_gpu, provider.installed_wheels(), provider.has_provider()),
    ]
    quota = host.cpus.quota
    if arguments.json:
        print_json(
            version=__version__,
            python=platform.python_version(),
            platform=platform.platform(),
            cpu=host.cpu_name,
            architecture=host.architecture,
            instruction_sets=host.instruction_sets,
            cpus_allowed=sorted(host.cpus.allowed),
            cgroup_quota=quota,
            workers=len(host.cpus.usable),
            physical_cores=host.physical_cores,
            numa_nodes=len(host.numa_nodes) or 1,
            memory_bytes=round(host.memory_gib * 2**30),
            open_files=host.open_files,
            kernels=tiles.chosen().summary,
            onnx_runtime=sessions.describe_runtime(),
            gpus=list(map(asdict, cards)),
            f32_macs_per_second=limits["f32"],
            cache=str(cache.root()),
            cache_free_bytes=round(free_gib * 2**30),
            advice=fixes,
        )
        return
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
    print("", *[f"- {fix}" for fix in fixes] or ["Nothing to fix."], sep="\n")
