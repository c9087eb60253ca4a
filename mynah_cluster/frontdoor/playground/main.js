// Joins the cards to the form, the keyboard and the API key.

import * as api from "./api.js";
import { setUpAudio, speak, stop } from "./audio-panel.js";
import { deleteClone, setUpCloning, showCloningLimits, stopRecording } from "./clone-panel.js";
import { setUpCurl, showCurl } from "./curl.js";
import { byId, show } from "./dom.js";
import { chosenVoice, showVoiceNote, showVoices, takesInstructions } from "./voices.js";
import { watchWorkers } from "./workers.js";

let needsKey = api.hasKey();
let listedFor = null; // the cluster's state when the voices were last listed

function request() {
  const voice = chosenVoice();
  return {
    input: byId("text").value,
    model: voice?.model,
    voice: voice?.id,
    speed: byId("speed").valueAsNumber,
    seed: byId("seed").value ? byId("seed").valueAsNumber : undefined,
    instructions: (takesInstructions() && byId("instructions").value) || undefined,
  };
}

function showRequest() {
  const wanted = request();
  const count = [...wanted.input].length; // code points, as the server counts
  show("count", `${count.toLocaleString("en")} character${count === 1 ? "" : "s"}`);
  show("speed-shown", `${wanted.speed.toFixed(2)}×`);
  byId("instructions-field").hidden = !takesInstructions();
  showVoiceNote();
  showCurl(wanted, byId("format").value, needsKey);
}

async function listVoices(wanted) {
  try {
    const models = await api.models();
    const listing = await api.voices();
    showVoices(models, listing, wanted ?? chosenVoice()?.id, deleteClone);
    showCloningLimits(models);
    showRequest();
    show("voices-error", "");
  } catch (error) {
    if (error.status === 401) return; // the key's form says so
    listedFor = null; // so the next poll tries again
    show("voices-error", `Could not list the voices: ${error.message}`);
  }
}

async function onHealth(report) {
  if (!report) return;
  // Lists may be public, so a report without workers can be the only sign that keys are set.
  if (!report.workers && !api.hasKey()) askForKey();
  const state = JSON.stringify([report.status, report.models]);
  if (state === listedFor) return;
  listedFor = state;
  await listVoices();
}

function askForKey() {
  if (!byId("key-form").hidden) return;
  needsKey = true;
  byId("key-form").hidden = false;
  byId("key").focus();
  showRequest();
}

async function useKey(event) {
  event.preventDefault();
  show("key-error", "");
  api.setKey(byId("key").value.trim());
  const report = await api.health();
  if (!report?.workers) {
    api.setKey("");
    show("key-error", report ? "The server refused this key." : "The server cannot be reached.");
    return;
  }
  await listVoices();
  byId("key").value = "";
  byId("key-form").hidden = true;
  byId("text").focus();
}

function onKeyDown(event) {
  if (event.isComposing || event.repeat) return;
  if (event.key === "Escape") {
    stop();
    stopRecording();
  } else if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    byId("speech-form").requestSubmit();
  }
}

byId("speech-form").addEventListener("submit", (event) => {
  event.preventDefault();
  speak(request());
});
byId("speech-form").addEventListener("input", showRequest);
byId("format").addEventListener("input", showRequest);
byId("key-form").addEventListener("submit", useKey);
document.addEventListener("keydown", onKeyDown);
api.events.addEventListener("unauthorized", askForKey);

setUpAudio();
setUpCurl();
setUpCloning({ onChanged: listVoices, onRecord: stop });
showRequest();
watchWorkers(onHealth);
