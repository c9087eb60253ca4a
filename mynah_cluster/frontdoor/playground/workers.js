// The cluster's health and each worker's load, polled while the tab is visible.

import * as api from "./api.js";
import { byId, element, show } from "./dom.js";

const PERIOD_MS = 1000;
const STATES = {
  ok: ["Ready", "good"],
  degraded: ["Degraded", "busy"],
  unavailable: ["Not ready", "bad"],
};

/** `onReport` gets every /health report, or null for no answer. */
export async function watchWorkers(onReport) {
  for (;;) {
    while (document.hidden) {
      await new Promise((wake) => {
        document.addEventListener("visibilitychange", wake, { once: true });
      });
    }
    const report = await api.health();
    render(report);
    await onReport(report);
    await new Promise((wake) => setTimeout(wake, PERIOD_MS));
  }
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
