// The voice menu, and the list of cloned voices.

import { byId, element, show } from "./dom.js";

const STAND_IN_NOTE = "This model is a stand-in with random weights, so its audio is noise.";

let known = { models: [], voices: [] };

export const chosenVoice = () => known.voices.find((voice) => voice.id === byId("voice").value);

const chosenModel = () => known.models.find(({ id }) => id === chosenVoice()?.model);

export const takesInstructions = () => Boolean(chosenModel()?.parameters.includes("instructions"));

export function showVoiceNote() {
  show("voice-note", chosenModel()?.weights === "stand-in" ? STAND_IN_NOTE : "");
}

/** Chooses `wanted` if it is there, or else the server's default. */
export function showVoices(models, listing, wanted, onDelete) {
  const { voices } = listing;
  known = { models, voices };
  const clones = voices.filter((voice) => voice.custom);
  const presetsOf = (id) => voices.filter((voice) => !voice.custom && voice.model === id);
  const groups = [...models.map(({ id }) => [id, presetsOf(id)]), ["Cloned voices", clones]];

  const menu = byId("voice");
  menu.replaceChildren(...groups.filter(([, members]) => members.length).map(optionGroup));
  menu.value = voices.some(({ id }) => id === wanted) ? wanted : listing.default;
  menu.disabled = false;

  byId("clones").replaceChildren(...clones.map((voice) => cloneRow(voice, onDelete)));
  byId("clones-card").hidden = clones.length === 0;
}

function optionGroup([label, voices]) {
  // A language is shown only where it tells the voices apart.
  const differ = new Set(voices.map(({ language }) => language)).size > 1;
  const option = ({ id, name, language }) =>
    new Option(differ && language ? `${name} (${language})` : name, id);
  return element("optgroup", { label }, ...voices.map(option));
}

function cloneRow({ id, name }, onDelete) {
  const button = element("button", { className: "quiet", ariaLabel: `Delete ${name}` }, "Delete");
  button.addEventListener("click", () => onDelete(id));
  return element("li", { className: "heading" }, element("span", {}, name), button);
}
