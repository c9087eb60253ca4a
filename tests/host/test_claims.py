import os
import subprocess
import sys

import pytest

from mynah_cluster.cli import hosting
from mynah_cluster.config.settings import Config
from mynah_cluster.host import claims, cpus
from mynah_cluster.host.cpus import Cpus

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux pins")

HOLD = """
import sys
from mynah_cluster.host import claims
claims.Claims({}).take([int(sys.argv[1])])
print(flush=True)
input()
"""


def test_a_cluster_avoids_another_names_it_if_it_must_share_and_forgets_it_once_killed(
    monkeypatch, caplog
):
    # CPUs that no host has, so that real clusters play no part.
    first = 100_000 + 2 * os.getpid()
    monkeypatch.setattr(cpus, "detect", lambda: Cpus((first, first + 1)))
    command = [sys.executable, "-c", HOLD, str(first), "serve"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        assert hosting.plan_and_claim(Config(workers=1), None).cpu_sets == [(first + 1,)]
        hosting.plan_and_claim(Config(workers=2), None, will_run=False)
        assert "sharing" not in caplog.text
        hosting.plan_and_claim(Config(workers=2), None)
        assert f"sharing CPU {first} with `mynah serve` (pid {other.pid})" in caplog.text
        other.kill()
    with claims.locked() as left:
        assert other.pid not in left.holders[first]
