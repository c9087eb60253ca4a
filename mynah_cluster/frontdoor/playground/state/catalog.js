// The server's models and voices, kept up to date.

import * as api from "../server/api.js";
import { Observable } from "./observable.js";

/** Two models may each have a preset of one name, but a cloned voice's name is its own. */
export const keyOf = ({ model, id }) => `${model}\n${id}`;

/** The latest lists. `voices` is a new array whenever either has changed. */
export class Catalog extends Observable {
  models = [];
  voices = [];
  defaultVoice;
  /** The ApiError of the last attempt, if it failed. */
  error = null;

  #byKey = new Map();
  #clones = new Map();
  #listed = ""; // the server's last answers, as JSON
  #loading = Promise.resolve();

  get isListed() {
    return this.#listed !== "";
  }

  find(voice) {
    return this.#byKey.get(keyOf(voice)) ?? this.#clones.get(voice.id);
  }

  modelOf(voice) {
    return this.models.find(({ id }) => id === voice?.model);
  }

  /** Calls take turns, so an older answer never replaces a newer one. */
  refresh() {
    return (this.#loading = this.#loading.then(() => this.#load()));
  }

  async #load() {
    const before = this.#summary();
    try {
      const models = await api.models();
      const listing = await api.voices();
      const listed = JSON.stringify([models, listing]);
      if (listed !== this.#listed) this.#take(models, listing, await presetsOf(models));
      this.#listed = listed;
      this.error = null;
    } catch (error) {
      this.error = error;
    }
    if (this.#summary() !== before) this.changed();
  }

  #summary() {
    return `${this.error?.message}\n${this.#listed}`;
  }

  #take(models, listing, presets) {
    const clones = listing.voices.filter(({ custom }) => custom);
    this.models = models;
    this.voices = [...clones, ...presets];
    this.defaultVoice = listing.voices.find(({ id }) => id === listing.default);
    this.#byKey = new Map(presets.map((voice) => [keyOf(voice), voice]));
    this.#clones = new Map(clones.map((voice) => [voice.id, voice]));
  }
}

/** The whole listing has each name once, which hides a later model's voice of the same name. */
async function presetsOf(models) {
  const listings = await Promise.all(models.map(({ id }) => api.voices(id)));
  return models.flatMap(({ id }, index) =>
    listings[index].voices.filter(({ custom, model }) => !custom && model === id),
  );
}
