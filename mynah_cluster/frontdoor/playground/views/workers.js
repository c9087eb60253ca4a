// The cluster's health and each worker's load.

import { byId, element, show } from "./dom.js";

const STATES = {
  ok: ["Ready", "good"],
  degraded: ["Degraded", "busy"],
  unavailable: ["Not ready", "bad"],
};

export function setUpWorkers({ connection }) {
  connection.subscribe(() => render(connection.report));
}

function render(report) {
  const workers = report?.workers ?? [];
  show("health", ...(STATES[report?.status] ?? ["Unreachable", "bad"]));
  show("workers-note", workers.length ? "" : whyNoWorkers(report));
  show("queued", report?.workers ? `${report.queued} queued` : "");
  if (report?.version) show("version", `mynah-cluster ${report.version}`);

  // Rows are kept between polls, so that a selection or a screen reader keeps its place.
  const list = byId("workers");
  while (list.children.length > workers.length) list.lastChild.remove();
  workers.forEach((worker, index) => {
    const [row, old] = [workerRow(worker), list.children[index]];
    if (!old) list.append(row);
    else if (!old.isEqualNode(row)) old.replaceWith(row);
  });
}

function whyNoWorkers(report) {
  if (!report) return "The server does not answer.";
  return report.workers ? "No worker is running." : "The load is shown only with an API key.";
}

function workerRow({ model, loaded, host, pid, cpus, active, slots }) {
  const load = element("span", { className: "load" }, `${active} of ${slots} streams`);
  const place = [host, `pid ${pid}`, cpus.length && `CPU ${cpus.join(", ")}`].filter(Boolean);
  return element(
    "li",
    {},
    element("span", {}, loaded?.join(", ") ?? model),
    element("progress", { max: slots, value: active, ariaHidden: "true" }),
    element("div", { className: "heading hint" }, element("span", {}, place.join(" · ")), load),
  );
}
