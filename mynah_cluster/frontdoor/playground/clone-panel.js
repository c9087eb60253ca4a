// The cloning card: a sample from a file or the microphone, its upload, and deleting a clone.

import * as api from "./api.js";
import { byId, clock, enable, show } from "./dom.js";
import { LONGEST_SECONDS, record } from "./recorder.js";

// Checked here too, because a browser may report an upload that is refused early as a lost server.
const LARGEST_MIB = 25;
const NO_CLONING =
  "No model on this server can clone a voice. That takes Breeze, or Pocket with its cloning weights.";
const EXPORTS_ONLY =
  "This server lacks the gated Pocket weights that clone from a recording (see HF_TOKEN). " +
  "It can still import a .safetensors voice that pocket-tts exported.";

let sample = null;
let recording = null; // an AbortController, while the microphone is wanted
let isUploading = false;
let hooks;

/** `onChanged(name)` follows a new or deleted voice, and `onRecord()` precedes a recording. */
export function setUpCloning({ onChanged, onRecord }) {
  hooks = { onChanged, onRecord };
  byId("choose").addEventListener("click", () => byId("file").click());
  byId("file").addEventListener("change", takeFile);
  byId("record").addEventListener("click", () => (recording ? stopRecording() : takeRecording()));
  byId("clone-form").addEventListener("submit", upload);
  // An exported voice is a fine sample, though nothing can play it.
  byId("preview").addEventListener("error", ({ target }) => (target.hidden = true));
}

export function showCloningLimits(models) {
  const kinds = new Set(models.flatMap((model) => model.clones_from));
  byId("clone-fields").disabled = kinds.size === 0;
  byId("transcript-field").hidden = !models.some((model) => model.needs_transcript);
  byId("record").disabled = !kinds.has("clip");
  show("clone-limit", kinds.has("clip") ? "" : kinds.size ? EXPORTS_ONLY : NO_CLONING);
}

export function stopRecording() {
  recording?.abort();
}

export async function deleteClone(name) {
  if (!confirm(`Delete the voice “${name}” for everyone who uses this server?`)) return;
  try {
    await api.deleteVoice(name);
    report({ status: `Deleted “${name}”.` });
  } catch (error) {
    report({ error: `Could not delete: ${error.message}` });
  }
  byId("choose").focus(); // the button that had the focus is about to go
  await hooks.onChanged();
}

function takeFile({ target }) {
  const [file] = target.files;
  target.value = ""; // or choosing the same file again would fire nothing
  if (!file) return;
  const fits = file.size <= LARGEST_MIB * 2 ** 20;
  report(fits ? {} : { error: `${file.name} is larger than the limit of ${LARGEST_MIB} MiB.` });
  if (fits) setSample(file, file.name);
}

async function takeRecording() {
  hooks.onRecord();
  byId("preview").pause();
  report({});
  recording = new AbortController();
  render();
  let seconds = 0;
  try {
    const clip = await record(recording.signal, (elapsed) => {
      seconds = elapsed;
      byId("timer").hidden = false;
      show("timer", `Recording ${clock(seconds)} of ${clock(LONGEST_SECONDS)}`);
    });
    if (clip.size) setSample(clip, `A recording of ${seconds.toFixed(1)} s`);
  } catch (error) {
    report({ error: error.message });
  }
  recording = null;
  byId("timer").hidden = true;
  render();
}

async function upload(event) {
  event.preventDefault();
  if (isUploading) return;
  isUploading = true;
  const sent = sample;
  report({ status: "Learning the voice…" });
  try {
    const voice = await api.cloneVoice(byId("name").value.trim(), sent, byId("transcript").value);
    byId("name").value = byId("transcript").value = "";
    if (sample === sent) setSample(null, "No sample yet.");
    await hooks.onChanged(voice.id);
    const status = `“${voice.name}” is ready, and is now the chosen voice.`;
    report({ status, warnings: voice.warnings });
  } catch (error) {
    report({ error: `Could not clone: ${error.message}` });
  }
  isUploading = false;
}

function setSample(blob, description) {
  sample = blob;
  show("sample", description);
  const preview = byId("preview");
  preview.pause();
  URL.revokeObjectURL(preview.src);
  if (blob) preview.src = URL.createObjectURL(blob);
  preview.hidden = !blob;
  render();
}

function render() {
  show("record", recording ? "Stop recording" : "Record");
  byId("sample").hidden = recording !== null;
  enable("choose", !recording, "record");
  enable("clone", sample !== null && !recording, "choose");
}

function report({ status = "", warnings = [], error = "" }) {
  show("clone-status", status);
  show("clone-warnings", warnings.join("\n"));
  show("clone-error", error);
}
