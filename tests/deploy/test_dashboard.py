"""The dashboard, against the metrics of a real server. tests/faults runs it on Prometheus."""

import re

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.cluster import serve
from tests.support.dashboard import DASHBOARD, QUERIES, VARIABLES, filled_in


@pytest.fixture(scope="module")
def labels(pocket_folder, tmp_path_factory):
    """The labels of each series, with those that Prometheus adds."""
    (keys := tmp_path_factory.mktemp("dashboard") / "keys").write_text("key name=ann streams=1")
    with serve("--model", pocket_folder, "--workers", 1, "--api-key-file", keys) as cluster:
        cluster.headers = {"X-API-Key": "key"}
        cluster.pcm("Hello.")
        families = text_string_to_metric_families(cluster.get("/metrics").text)
    found = {"up": {"job", "instance"}}
    for sample in (sample for family in families for sample in family.samples):
        found.setdefault(sample.name, {"job", "instance"}).update(sample.labels)
    return found


def test_every_metric_and_label_that_it_names_exists(labels):
    assert len(QUERIES) > 20
    for query in [*QUERIES.values(), *(q for q in VARIABLES.values() if q != "prometheus")]:
        metrics = re.findall(r"\b(mynah_\w+|up)\b", query)
        assert metrics and {*metrics} <= labels.keys(), query
        for metric, matchers in re.findall(r"(\w+)\{(.*?)\}", query):
            assert {*re.findall(r"(\w+)=", matchers)} <= labels[metric], query
        for grouped in re.findall(r"by \((.*?)\)", query) + re.findall(r", (\w+)\)$", query):
            assert all({*grouped.split(", ")} <= labels[metric] for metric in metrics), query


def test_every_variable_is_declared_and_every_legend_has_its_labels():
    assert VARIABLES.keys() == {"datasource", "job", "instance", "model"}
    for target in (target for panel in DASHBOARD["panels"] for target in panel.get("targets", ())):
        assert "$" not in filled_in(target["expr"])
        for label in re.findall(r"{{(\w+)}}", target.get("legendFormat", "")):
            assert re.search(rf"by \([^)]*\b{label}\b", target["expr"])
