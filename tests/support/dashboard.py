"""The queries of the Grafana dashboard."""

import json
from pathlib import Path

DASHBOARD = json.loads((Path(__file__).parents[2] / "deploy/dashboard.json").read_text())
# Keyed by the panel's title and the query's letter.
QUERIES = {
    (panel["title"], target["refId"]): target["expr"]
    for panel in DASHBOARD["panels"]
    for target in panel.get("targets", ())
}
VARIABLES = {each["name"]: each["query"] for each in DASHBOARD["templating"]["list"]}


def filled_in(query, **values):
    """Replace the variables, as Grafana does."""
    defaults = {"job": "mynah", "instance": ".*", "model": ".*", "__rate_interval": "5m"}
    for name, value in (defaults | values).items():
        query = query.replace(f"${name}", value)
    return query
