// Everything that the user has typed and chosen, kept across a reload.

import { keyOf } from "./catalog.js";
import { Observable } from "./observable.js";
import * as storage from "./storage.js";

export const MOST_MIXED = 16; // the server's limit

const VERSION = 1;
const FIRST_WEIGHT = 5;
// The strings are the values of the controls with these ids.
const DEFAULTS = {
  text:
    "Hello! You are hearing the start of this sentence while its end is still being made. " +
    "Type anything here, and pick a voice.",
  instructions: "",
  language: "",
  speed: "1",
  loudness: "",
  seed: "42",
  format: "wav",
  name: "",
  transcript: "",
  voice: null, // { model, id }, or null for the server's default
  mix: [], // of { model, id, weight }
  usesMix: false,
};

/** The form's values. `values` is a new object after each change. */
export class Draft extends Observable {
  values = { ...DEFAULTS, ...saved() };
  /** False if the browser refused to store the last change. */
  isSaved = true;

  update(changes) {
    this.values = { ...this.values, ...changes };
    this.isSaved = storage.write("draft", JSON.stringify({ version: VERSION, ...this.values }));
    this.changed();
  }

  /** The mix is set aside, and can be taken up again. */
  choose({ model, id }) {
    this.update({ voice: { model, id }, usesMix: false });
  }

  isMixed(voice) {
    return this.values.mix.some((part) => keyOf(part) === keyOf(voice));
  }

  canMix(voice) {
    const { mix } = this.values;
    return mix.length < MOST_MIXED && mix.every(({ model }) => model === voice.model);
  }

  /** A new mix begins with the `chosen` voice, if that is another of the same model's. */
  addToMix(voice, chosen) {
    const { mix } = this.values;
    const joins = !mix.length && chosen?.model === voice.model && chosen.id !== voice.id;
    const added = joins ? [chosen, voice] : [voice];
    const parts = added.map(({ model, id }) => ({ model, id, weight: FIRST_WEIGHT }));
    this.update({ mix: [...mix, ...parts], usesMix: true });
  }

  removeFromMix(voice) {
    const mix = this.values.mix.filter((part) => keyOf(part) !== keyOf(voice));
    this.update({ mix, usesMix: this.values.usesMix && mix.length > 0 });
  }

  weigh(voice, weight) {
    const weighed = (part) => (keyOf(part) === keyOf(voice) ? { ...part, weight } : part);
    this.update({ mix: this.values.mix.map(weighed), usesMix: true });
  }
}

function saved() {
  const { version, ...values } = JSON.parse(storage.read("draft")) ?? {};
  return version === VERSION ? values : {};
}
