"""The files in deploy/, against the programs that read them."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.cluster import mynah

DEPLOY = Path(__file__).parents[2] / "deploy"


def output_of(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


@pytest.mark.parametrize("gpu", [False, True])
def test_the_units_pass_systemd_analyze_without_a_warning(tool, tmp_path, gpu):
    units = [tmp_path / path.name for path in DEPLOY.glob("systemd/mynah*.[st][ea]*")]
    for unit in units:
        text = (DEPLOY / "systemd" / unit.name).read_text()
        unit.write_text(text.replace("/opt/mynah/bin", str(Path(sys.executable).parent)))
    if gpu:
        (tmp_path / "mynah-workers.service.d").mkdir()
        shutil.copy(DEPLOY / "systemd/gpu.conf", tmp_path / "mynah-workers.service.d")
    assert len(units) == 4
    assert output_of(tool("systemd-analyze", "systemd"), "verify", *units) == ""


def test_the_sysusers_file_makes_the_user(tool, tmp_path):
    (tmp_path / "etc").mkdir()
    program = tool("systemd-sysusers", "systemd")
    output_of(program, f"--root={tmp_path}", DEPLOY / "systemd/mynah.sysusers")
    assert (tmp_path / "etc/passwd").read_text().startswith("mynah:")


def test_every_flag_in_the_example_environment_exists():
    lines = re.findall(r"(\w+)_ARGS=(.*)", (DEPLOY / "systemd/mynah.env").read_text())
    assert len(lines) == 5
    for role, flags in lines:
        known = re.findall(r"--[\w-]+", mynah(role.lower(), "--help").stdout.decode())
        assert set(re.findall(r"--[\w-]+", flags)) <= set(known)


def test_each_alert_fires_on_its_fault_and_none_on_a_healthy_cell(tool, tmp_path):
    def histogram(name, bound):
        return {f'{name}_bucket{{le="{le}"}}': "0+60x60" for le in (bound, "+Inf")}

    healthy = {
        'up{job="mynah"}': "1x60",
        "mynah_workers": "2x60",
        "mynah_capacity": "8x60",
        "mynah_failures_total": "0+1x60",
        "mynah_worker_memory_bytes": "2e8x60",
        "mynah_responses_total": "0+1000x60",
        **{
            f"mynah_{n}_total": "0+1x60"
            for n in ("aborts", "stalls", "refusals", "length_cap_hits")
        },
        "mynah_restarts_total": "1x60",
    }
    faults = {
        "MynahDown": {'up{job="mynah"}': "0x60"},
        "MynahModelHasNoWorker": {"mynah_workers": "0x60"},
        "MynahCellHasNoWorker": {"mynah_capacity": "0x60"},
        "MynahEngineFails": {"mynah_failures_total": "0+20x60"},
        "MynahResponsesAborted": {"mynah_aborts_total": "0+20x60"},
        "MynahListenersStall": {"mynah_stalls_total": "0+20x60"},
        "MynahRefusing": {"mynah_refusals_total": "0+99x60"},
        "MynahFirstAudioSlow": histogram("mynah_first_audio_seconds", "2.0"),
        "MynahNearRealTime": histogram("mynah_stream_rtf", "1.0"),
        "MynahRestartLoop": {"mynah_restarts_total": "0+1x60"},
        "MynahRambling": {"mynah_length_cap_hits_total": "0+50x60"},
        "MynahWorkerMemory": {"mynah_worker_memory_bytes": "3e9x60"},
    }
    rules = yaml.safe_load((DEPLOY / "alerts.yml").read_text())["groups"][0]["rules"]
    assert list(faults) == [rule["alert"] for rule in rules]
    calm = histogram("mynah_first_audio_seconds", "0.2") | histogram("mynah_stream_rtf", "0.7")

    def case(series, firing):
        samples = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in firing]
        query = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "50m"}
        return {
            "interval": "1m",
            "input_series": [{"series": k, "values": v} for k, v in (healthy | series).items()],
            "promql_expr_test": [query | {"exp_samples": samples}],
        }

    cases = [case(calm, []), *(case(series, [name]) for name, series in faults.items())]
    suite = {"rule_files": [str(DEPLOY / "alerts.yml")], "tests": cases}
    (tmp_path / "suite.yml").write_text(yaml.safe_dump(suite))
    promtool = tool("promtool", "prometheus")
    assert "12 rules found" in output_of(promtool, "check", "rules", DEPLOY / "alerts.yml")
    assert "SUCCESS" in output_of(promtool, "test", "rules", tmp_path / "suite.yml")
