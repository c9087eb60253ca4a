"""The container's files, against the package. tests/faults runs an image."""

import re
import tomllib
from pathlib import Path

import yaml

from mynah_cluster.config import sources
from mynah_cluster.config.declaration import settings_of
from mynah_cluster.config.settings import Config
from mynah_cluster.errors import Problems

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "Dockerfile").read_text()
VARIABLES = dict(re.findall(r"\b((?:MYNAH|HF)_\w+)=(\S+)", DOCKERFILE))


def test_the_build_context_has_all_that_the_wheel_is_made_of():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    needed = {*wheel["packages"], *wheel["force-include"], project["project"]["readme"]}
    assert needed <= {*re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)}


def test_the_images_variables_are_valid_settings():
    known = {setting.variable for setting in settings_of(Config, "serve").values()}
    assert VARIABLES.keys() - known == {"MYNAH_CACHE", "HF_HOME"}
    config = sources.load("serve", {}, problems := Problems(), VARIABLES)
    problems.raise_all()
    assert f"EXPOSE {config.port}\n" in DOCKERFILE


def test_all_that_is_written_lies_on_a_volume():
    for service in yaml.safe_load((ROOT / "compose.yaml").read_text())["services"].values():
        mounts = [volume.partition(":")[2] for volume in service["volumes"]]
        for name in ("MYNAH_DATA_DIR", "MYNAH_CACHE", "HF_HOME"):
            assert any(map(Path(VARIABLES[name]).is_relative_to, mounts))
        assert f" AS {service['build']['target']}\n" in DOCKERFILE
