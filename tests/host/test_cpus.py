import pytest

from mynah_cluster.host.cpus import Cpus, cgroup_quota, cores_first


def tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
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


def test_a_quota_limits_the_usable_cpus():
    assert Cpus((0, 1, 2, 3), quota=2.5).usable == (0, 1)
    assert Cpus((0, 1), quota=0.5).usable == (0,)


def test_physical_cores_come_before_their_second_threads(tmp_path):
    siblings = ["0-1", "0-1", "2-3", "2-3"]
    path = "sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    root = tree(tmp_path, {path.format(cpu): text for cpu, text in enumerate(siblings)})
    assert cores_first([0, 1, 2, 3], root) == (0, 2, 1, 3)
    assert cores_first([1, 2, 3], root) == (1, 2, 3)
