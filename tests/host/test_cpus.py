import os
from functools import partial

import pytest

from mynah_cluster.host import memory
from mynah_cluster.host.cpus import Cpus, cgroup_folders, cgroup_quota, cores_first


def tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(os.fsencode(text + "\n"))
    return root


@pytest.mark.parametrize(
    ("membership", "files", "quota"),
    [
        ("0::/", {}, None),
        ("0::/a", {"a/cpu.max": "max 100000"}, None),
        ("0::/a/b", {"a/b/cpu.max": "400000 100000", "a/cpu.max": "250000 100000"}, 2.5),
        ("0::/hidden/by/the/container", {"cpu.max": "50000 100000"}, 0.5),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
        (
            "3:cpuset:/\n2:cpu,cpuacct:/x",
            {"cpu,cpuacct/x/cpu.cfs_quota_us": "300", "cpu,cpuacct/x/cpu.cfs_period_us": "100"},
            3,
        ),
    ],
)
def test_the_cgroup_quota(tmp_path, membership, files, quota):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    assert cgroup_quota(tree(tmp_path, files | {"proc/self/cgroup": membership})) == quota


_V1 = "- cgroup cgroup rw,cpu,cpuacct"
_V2 = "shared:4 - cgroup2 cgroup2 rw,nsdelegate"


@pytest.mark.parametrize(
    ("membership", "mount", "limits", "quota"),
    [
        # A container on v1 sees the host's name for its group, and mounts only that group.
        ("2:cpu,cpuacct:/docker/c", f"/docker/c /cg rw {_V1}", {"cg": 2}, 2),
        ("2:cpu,cpuacct:/docker/c/a/b", f"/docker/c /cg rw {_V1}", {"cg": 4, "cg/a": 1}, 1),
        ("2:cpuacct,cpu:/docker/c", f"/docker/c /cg rw {_V1}", {"cg": 2, "cg/docker": 1}, 2),
        ("2:cpu,cpuacct:/a:b c/d", f"/a:b\\040c /c\\040g rw {_V1}", {"c g/d": 3}, 3),
        ("0::/", f"/ /cg rw {_V2}", {"cg": 1.5}, 1.5),
        ("0::/pod/c/app", f"/pod /cg rw {_V2}", {"cg": 2, "cg/c": 8}, 2),
        ("0::/\udcff", f"/ /cg rw {_V2}", {"cg/\udcff": 2}, 2),
        # The mounted group is not one of this process's.
        ("0::/../other", f"/ /cg rw {_V2}", {"cg": 1}, None),
        ("2:cpu,cpuacct:/docker/cc", f"/docker/c /cg rw {_V1}", {"cg": 1}, None),
    ],
)
def test_the_quota_is_found_through_the_mounts(tmp_path, membership, mount, limits, quota):
    mounts = (
        f"1 0 8:1 / / rw - ext4 /dev/a rw\n2 1 0:1 / /c rw - cgroup c rw,cpuset\n3 1 0:2 {mount}"
    )
    files = {"proc/self/cgroup": membership, "proc/self/mountinfo": mounts}
    for folder, cpus in limits.items():
        if _V2 in mount:
            files[f"{folder}/cpu.max"] = f"{cpus * 100:.0f} 100"
        else:
            files[f"{folder}/cpu.cfs_quota_us"] = f"{cpus * 100}"
            files[f"{folder}/cpu.cfs_period_us"] = "100"
    assert cgroup_quota(tree(tmp_path, files)) == quota


@pytest.mark.parametrize(
    ("membership", "mount", "file", "unlimited"),
    [
        ("4:memory:/c/a", "/c /cg rw - cgroup c rw,memory", "memory.limit_in_bytes", f"{2**63}"),
        ("0::/a", f"/ /cg rw {_V2}", "memory.max", "max"),
    ],
)
def test_the_memory_limit_of_an_ancestor(tmp_path, monkeypatch, membership, mount, file, unlimited):
    files = {"proc/self/cgroup": membership, "proc/self/mountinfo": f"3 1 0:2 {mount}"}
    root = tree(tmp_path, files | {f"cg/{file}": "1000000", f"cg/a/{file}": unlimited})
    monkeypatch.setattr(memory, "cgroup_folders", partial(cgroup_folders, root=root))
    assert memory.total_bytes() == 1_000_000


def test_a_quota_limits_the_usable_cpus():
    assert Cpus((0, 1, 2, 3), quota=2.5).usable == (0, 1)
    assert Cpus((0, 1), quota=0.5).usable == (0,)


def test_physical_cores_come_before_their_second_threads(tmp_path):
    siblings = ["0-1", "0-1", "2-3", "2-3"]
    path = "sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    root = tree(tmp_path, {path.format(cpu): text for cpu, text in enumerate(siblings)})
    assert cores_first([0, 1, 2, 3], root) == (0, 2, 1, 3)
    assert cores_first([1, 2, 3], root) == (1, 2, 3)
