// The form with the text and its settings, and the buttons that speak and stop.

import { wakeAudio } from "../audio/playback.js";
import { watch } from "../state/observable.js";
import { languageName, languageTitle } from "../state/search.js";
import { bind, byId, counted, enable, listed, show, showOptions } from "./dom.js";

const STAND_IN_NOTE = "This model is a stand-in with random weights, so its audio is noise.";

export function setUpSpeech({ catalog, draft, player, sampler, settings }) {
  const form = byId("speech-form");
  const stop = () => [player, sampler].forEach((each) => each.stop());

  for (const id of ["text", "instructions", "language", "speed", "loudness", "seed"]) {
    bind(id, draft);
  }
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    wakeAudio();
    if (!catalog.isListed) await catalog.refresh(); // the request depends on the voice's model
    player.speak(settings());
  });
  byId("stop").addEventListener("click", stop);
  byId("voice").addEventListener("click", () => byId("search").focus());
  document.addEventListener("keydown", (event) => {
    if (event.isComposing || event.repeat) return;
    if (event.key === "Escape") stop();
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      form.requestSubmit();
    }
  });

  watch([draft, catalog], () => render(settings(), draft.values));
  watch([player, sampler], () => enable("stop", player.isBusy || sampler.isBusy, "speak"));
}

function render(settings, values) {
  const { request, voice, model, isMix, languages } = settings;
  const codePoints = [...request.input].length; // as the server counts
  show("count", counted(codePoints, "character"));
  const speed = `${request.speed.toFixed(2)}×`;
  show("speed-shown", speed);
  byId("speed").ariaValueText = speed;

  const name = isMix ? request.voice.replaceAll("+", " + ") : voice?.id;
  show("voice-name", name ?? "Not listed yet");
  show("voice-about", model ? `${languageTitle(voice)} · ${model.id}` : "");
  show("voice-note", notesOn(settings).join("\n"));

  byId("instructions-field").hidden = !settings.takesInstructions;
  byId("language-field").hidden = languages.length === 0;
  showOptions("language", languages.map((tag) => [tag, languageName(tag)]));
  byId("language").value = languages.includes(values.language) ? values.language : languages[0];
}

function notesOn({ request, model, missing }) {
  const names = listed(missing.map((name) => `“${name}”`));
  return [
    missing.length && `The server no longer has ${names}, so “${request.voice}” speaks.`,
    model?.weights === "stand-in" && STAND_IN_NOTE,
  ].filter(Boolean);
}
