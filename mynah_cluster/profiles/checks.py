"""Check a profile against itself and against this host, and plan its shape."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from mynah_cluster.cluster import shape as shapes
from mynah_cluster.config.declaration import flag_name, shown
from mynah_cluster.engines import perf
from mynah_cluster.errors import Problems, quoted
from mynah_cluster.host.cpus import Cpus
from mynah_cluster.host.machine import Machine
from mynah_cluster.profiles import schema
from mynah_cluster.profiles.schema import FORMAT, QUALIFYING_SECONDS, Hardware, Profile

_FILES_A_STREAM = 2  # a connection, and a whole reply's temporary file
_BASE_MEMORY_GIB, _WORKER_MEMORY_GIB = 1.0, 0.5


def flags(profile: Profile) -> dict[str, Any]:
    """Return the settings that the profile fixes, by name."""
    model, shape = profile.model, profile.shape
    fixed: dict[str, Any] = {
        "model": [model.name],
        "precision": model.precision,
        "flow_steps": model.flow_steps,
        "workers": shape.workers,
        "threads": shape.threads,
        "max_batch": shape.max_batch,
        "slots": shape.slots,
        "device": "cuda" if shape.gpus else "cpu",
        "perf_mode": shape.perf_mode,
    }
    fixed |= {
        name: name in perf.chosen(shape.perf_mode, shape.perf_options) for name in perf.OPTIONS
    }
    if shape.gpus:
        fixed |= {
            "gpus": shape.gpus,
            "cpu_workers": shape.cpu_workers,
            "cpu_slots": shape.cpu_slots,
        }
    return fixed | ({"max_streams": streams} if (streams := profile.earned_streams) else {})


def serve_arguments(profile: Profile) -> list[str]:
    """Return those settings as arguments of `mynah serve`, less those that change nothing."""
    words, shape = [], profile.shape
    for name, value in flags(profile).items():
        if name not in perf.OPTIONS and value not in ("cpu", "off"):
            words += [flag_name(name), shown(value)]
    switches = shape.perf_options.items()
    return words + [flag_name(name if on else f"no_{name}") for name, on in switches]


def plan(
    profile: Profile, machine: Machine, request: shapes.ShapeRequest | None = None
) -> shapes.Shape:
    """Plan the profile's shape on a host. Raises ConfigError with every problem.

    `request` has the settings that a profile leaves open.
    """
    shape = profile.shape
    fixed = {
        name: value for name, value in flags(profile).items() if hasattr(shapes.ShapeRequest, name)
    }
    on_node = machine.numa_nodes.get(shape.numa_node, ()) if shape.numa_node is not None else None
    free = [
        cpu
        for cpu in machine.cpus.allowed
        if cpu not in shape.reserved_cpus and (on_node is None or cpu in on_node)
    ]
    quota = machine.cpus.quota and machine.cpus.quota - len(shape.reserved_cpus)
    problems = Problems()
    problems.add(*inconsistencies(profile), *_host_problems(profile, machine, free))
    with problems:
        request = replace(request or shapes.ShapeRequest(), **fixed)
        host = replace(machine, cpus=Cpus(tuple(free), quota))
        planned = shapes.plan_for(flags(profile)["device"], request, host)
        for gpu in planned.gpus:
            if (has := gpu.total_bytes / 2**30) < (needs := profile.hardware.gpu_memory_gib):
                problems.add(f"hardware.gpu_memory_gib is {needs:g}, but {gpu} has {has:.1f}")
    problems.raise_all()
    cpu_sets = list(shape.cpu_sets) or planned.cpu_sets
    return replace(planned, cpu_sets=cpu_sets, reserved_cpus=shape.reserved_cpus)


def inconsistencies(profile: Profile) -> Iterator[str]:
    """Yield the problems that a profile would have on any host."""
    shape, hardware = profile.shape, profile.hardware
    threads = shape.workers * shape.threads + shape.cpu_workers + len(shape.reserved_cpus)
    if threads > hardware.cpus:
        yield f"the shape needs {threads} CPUs, but hardware.cpus is {hardware.cpus}"
    sizes = list(map(len, shape.cpu_sets))
    wanted = [shape.threads if n < shape.workers else 1 for n in range(len(sizes))]
    if sizes and (sizes != wanted or len(sizes) != shape.workers + shape.cpu_workers):
        more = f", then {shape.cpu_workers} of one" if shape.cpu_workers else ""
        yield f"shape.cpu_sets must be {shape.workers} set(s) of {shape.threads} CPU(s){more}"
    uses = Counter(cpu for cpus in (*shape.cpu_sets, shape.reserved_cpus) for cpu in cpus)
    if shared := sorted(cpu for cpu, count in uses.items() if count > 1):
        yield f"the CPU sets overlap on {shared}"
    if shape.gpus and not len(shape.gpus) == len(set(shape.gpus)) == shape.workers:
        yield f"shape.gpus must name another GPU for each of {shape.workers} worker(s)"
    if shape.gpus and profile.model.precision != "f16":
        yield f"a GPU runs in f16, but model.precision is {profile.model.precision}"
    if shape.cpu_workers and not shape.gpus:
        yield "shape.cpu_workers is for workers beside shape.gpus, which is empty"
    for name in sorted(shape.perf_options.keys() - perf.OPTIONS.keys()):
        yield f"shape.perf_options has no {quoted(name)}; choose from: {', '.join(perf.OPTIONS)}"
    if profile.status != "unqualified":
        yield from (
            f"the status is {profile.status}, but {why}" for why in _evidence_problems(profile)
        )


def _evidence_problems(profile: Profile) -> Iterator[str]:
    evidence, shape = profile.evidence, profile.shape
    if evidence is None:
        yield "there is no [evidence]"
        return
    if evidence.verdict != "GOOD" or evidence.stalls:
        yield f"its soak was {evidence.verdict} with {evidence.stalls} stall(s)"
    if profile.status == "qualified" and evidence.seconds < QUALIFYING_SECONDS:
        yield f"its soak lasted {evidence.seconds} s, not {QUALIFYING_SECONDS}"
    # Format 1 allowed this, and its files must still open. They get a warning.
    if profile.status == "qualified" and evidence.verify == "failed" and profile.format > 1:
        yield "its model failed `verify`"
    if evidence.requests < schema.FEWEST_REQUESTS:
        yield f"its soak had only {evidence.requests} requests"
    if evidence.streams > shape.all_slots:
        yield f"its shape cannot hold {evidence.streams} streams"
    for gate in profile.gates.__struct_fields__:
        if not (value := getattr(evidence, gate)) <= (limit := getattr(profile.gates, gate)):
            yield f"evidence.{gate} is {value:g}, over the gate of {limit:g}"


def _host_problems(profile: Profile, machine: Machine, free: list[int]) -> Iterator[str]:
    hardware, shape = profile.hardware, profile.shape
    if hardware.architecture not in (None, machine.architecture):
        yield f"it is for {hardware.architecture}, and this host is {machine.architecture}"
    if missing := [flag for flag in hardware.instruction_sets if flag not in machine.flags]:
        yield f"this CPU lacks {', '.join(missing)}"
    for name, has in {
        "cpus": len(machine.cpus.usable),
        "physical_cores": machine.physical_cores,
        "memory_gib": machine.memory_gib,
        "open_files": machine.open_files,
    }.items():
        if not has >= (needs := getattr(hardware, name)):
            yield f"hardware.{name} is {needs:g}, but this process has {round(has, 1):g}"
    if shape.numa_node is not None and shape.numa_node not in machine.numa_nodes:
        yield f"this host has no NUMA node {shape.numa_node}"
    unavailable = {cpu for cpus in shape.cpu_sets for cpu in cpus} - {*free, *shape.reserved_cpus}
    if unavailable := unavailable | (set(shape.reserved_cpus) - set(machine.cpus.allowed)):
        yield f"CPUs {sorted(unavailable)} are outside this process's affinity mask or NUMA node"


def for_this_host(machine: Machine, model: schema.Model, shape: schema.Shape) -> Profile:
    """Make an unqualified profile that requires hardware like this host's."""
    streams = shape.all_slots + shapes.DEFAULT_MAX_QUEUE
    memory = _BASE_MEMORY_GIB + _WORKER_MEMORY_GIB * shape.workers
    gpus = [gpu for gpu in machine.gpus() if gpu.index in shape.gpus] if shape.gpus else []
    hardware = Hardware(
        cpu=machine.cpu_name,
        architecture=machine.architecture,
        instruction_sets=machine.instruction_sets,
        cpus=len(machine.cpus.usable),
        physical_cores=machine.physical_cores,
        memory_gib=min(memory, math.floor(machine.memory_gib * 10) / 10),
        open_files=min(machine.open_files, max(1024, _FILES_A_STREAM * streams)),
        gpu=", ".join(dict.fromkeys(gpu.name for gpu in gpus)),
        gpu_memory_gib=float(min((gpu.total_bytes // 2**30 for gpu in gpus), default=0)),
    )
    return Profile(format=FORMAT, hardware=hardware, model=model, shape=shape)
