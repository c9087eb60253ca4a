// A row for each upload. One that failed keeps its sample, and can be corrected and sent again.

import { watch } from "../state/observable.js";
import { byId, fromTemplate, rowsFor, show, showChildren } from "./dom.js";

const STATES = {
  waiting: ["is waiting its turn", "none"],
  running: ["is being learnt…", "busy"],
  ready: ["is ready", "good"],
  failed: ["was not cloned", "bad"],
};

export function setUpCloneJobs({ clones, notices }) {
  let rows = new Map();

  function makeRow(job) {
    const row = fromTemplate("clone-job");
    row.name.value = job.name;
    row.transcript.value = job.transcript;
    row.dismiss.addEventListener("click", () => {
      byId("choose").focus();
      clones.dismiss(job);
    });
    row.form.addEventListener("input", () => notices.clearRefusal(job));
    row.form.addEventListener("submit", (event) => {
      event.preventDefault();
      byId("choose").focus();
      clones.send(job, { name: row.name.value.trim(), transcript: row.transcript.value });
    });
    return row;
  }

  watch([clones, notices], () => {
    rows = rowsFor(clones.jobs, rows, makeRow);
    showChildren(byId("clone-jobs"), [...rows.values()].map(({ root }) => root));
    for (const [job, row] of rows) {
      const title = `“${job.name || job.sample.description}”`;
      const [words, tone] = STATES[job.state];
      show(row.state, `${title} ${words}`, tone);
      show(row.warnings, job.voice?.warnings.join("\n") ?? "");
      show(row.error, notices.text(job));
      row.dismiss.ariaLabel = `${job.state === "ready" ? "Dismiss" : "Discard"} ${title}`;
      row.dismiss.hidden = job.state === "running";
      row.form.hidden = job.state !== "failed";
      row.transcript.closest("label").hidden = byId("transcript-field").hidden;
    }
  });
}
