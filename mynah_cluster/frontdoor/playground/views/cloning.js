// The cloning form: a sample from a file or the microphone, its name and its transcript.

import { LONGEST_SECONDS, record } from "../audio/recorder.js";
import { watch } from "../state/observable.js";
import { bind, byId, clock, enable, show } from "./dom.js";

// Checked here too, because a browser may report an upload that is refused early as a lost server.
const LARGEST_MIB = 25;
const NO_CLONING =
  "No model on this server can clone a voice. " +
  "That takes Breeze, or Pocket with its cloning weights.";
const EXPORTS_ONLY =
  "This server lacks the gated Pocket weights that clone from a recording (see HF_TOKEN). " +
  "It can still import a .safetensors voice that pocket-tts exported.";

let sample = null; // { blob, description }
let recording = null; // an AbortController, while the microphone is wanted

export function setUpCloning({ catalog, clones, draft, player, sampler }) {
  bind("name", draft);
  bind("transcript", draft);
  byId("choose").addEventListener("click", () => byId("file").click());
  byId("file").addEventListener("change", takeFile);
  byId("record").addEventListener("click", () => {
    if (recording) return recording.abort();
    player.silence();
    sampler.stop();
    takeRecording();
  });
  byId("clone-form").addEventListener("submit", (event) => {
    event.preventDefault();
    const { name, transcript } = draft.values;
    clones.add({ name: name.trim(), transcript, sample });
    draft.update({ name: "", transcript: "" });
    show("clone-error", "");
    setSample(null);
  });
  // An exported voice is a fine sample, though nothing can play it.
  byId("preview").addEventListener("error", ({ target }) => (target.hidden = true));
  document.addEventListener("keydown", ({ key }) => key === "Escape" && recording?.abort());
  watch([catalog], () => catalog.isListed && showLimits(catalog.models));
}

/** Whether the form holds a sample, which a reload would lose. */
export const hasSample = () => sample !== null || recording !== null;

function showLimits(models) {
  const kinds = new Set(models.flatMap((model) => model.clones_from));
  byId("clone-fields").disabled = kinds.size === 0;
  byId("transcript-field").hidden = !models.some((model) => model.needs_transcript);
  byId("record").disabled = !kinds.has("clip");
  show("clone-limit", kinds.has("clip") ? "" : kinds.size ? EXPORTS_ONLY : NO_CLONING);
}

function takeFile({ target }) {
  const [file] = target.files;
  target.value = ""; // or choosing the same file again would fire nothing
  if (!file) return;
  const fits = file.size <= LARGEST_MIB * 2 ** 20;
  show("clone-error", fits ? "" : `${file.name} is larger than the limit of ${LARGEST_MIB} MiB.`);
  if (fits) setSample({ blob: file, description: file.name });
}

async function takeRecording() {
  byId("preview").pause();
  show("clone-error", "");
  recording = new AbortController();
  render();
  let seconds = 0;
  try {
    const blob = await record(recording.signal, (elapsed) => {
      seconds = elapsed;
      byId("timer").hidden = false;
      show("timer", `Recording ${clock(seconds)} of ${clock(LONGEST_SECONDS)}`);
    });
    if (blob.size) setSample({ blob, description: `A recording of ${seconds.toFixed(1)} s` });
  } catch (error) {
    show("clone-error", error.message);
  }
  recording = null;
  byId("timer").hidden = true;
  render();
}

function setSample(value) {
  sample = value;
  show("sample", sample?.description ?? "No sample yet.");
  const preview = byId("preview");
  preview.pause();
  URL.revokeObjectURL(preview.src);
  if (sample) preview.src = URL.createObjectURL(sample.blob);
  preview.hidden = !sample;
  render();
}

function render() {
  show("record", recording ? "Stop recording" : "Record");
  byId("sample").hidden = recording !== null;
  enable("choose", !recording, "record");
  enable("clone", sample !== null && !recording, "choose");
}
