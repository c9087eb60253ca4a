import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.cluster import eventually, running

PROGRAM = """
import subprocess
from mynah_cluster.host.cleanup import process_group, temporary_folder
command = ["sh", "-c", "sleep 100 & echo; wait"]
with temporary_folder() as folder, process_group(command, stdout=subprocess.PIPE) as child:
    (folder / "file").touch()
    child.stdout.readline()
    print(folder, flush=True)
    input()
"""


@pytest.mark.parametrize("is_killed", [True, False])
def test_no_folder_child_or_grandchild_is_left(is_killed):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", PROGRAM], text=True, **pipes) as process:
        folder = Path(process.stdout.readline().strip())
        family = psutil.Process(process.pid).children(recursive=True)
        assert (len(family), (folder / "file").exists()) == (2, True)
        family[-1].suspend()
        if is_killed:
            process.kill()
        process.communicate("\n")
    eventually(lambda: not running(family) and not folder.exists(), seconds=30)
