// Adds and deletes cloned voices.

import * as api from "../server/api.js";
import { Observable } from "./observable.js";

/**
 * Uploads, sent one at a time. A job has its `name`, `transcript` and `sample`, and a `state`:
 * "waiting", "running", and then "ready" or "failed". A job is the place of its error's notice.
 */
export class Clones extends Observable {
  jobs = [];

  #catalog;
  #draft;
  #notices;
  #queue = Promise.resolve();

  constructor({ catalog, draft, notices }) {
    super();
    [this.#catalog, this.#draft, this.#notices] = [catalog, draft, notices];
    catalog.subscribe(() => this.#dropDeleted());
  }

  /** Whether some sample has not reached the server. */
  get isUnfinished() {
    return this.jobs.some(({ state }) => state !== "ready");
  }

  add(job) {
    this.jobs = [...this.jobs.filter(({ state }) => state !== "ready"), job];
    this.send(job);
  }

  send(job, changes = {}) {
    Object.assign(job, changes, { state: "waiting" });
    this.#notices.clear(job);
    const before = this.#draft.values;
    this.#queue = this.#queue.then(() => this.jobs.includes(job) && this.#run(job, before));
    this.changed();
  }

  dismiss(job) {
    this.jobs = this.jobs.filter((each) => each !== job);
    this.#notices.clear(job);
    this.changed();
  }

  /** Its error is the notice whose place is this object. */
  async delete({ id }) {
    this.#notices.clear(this);
    try {
      await api.deleteVoice(id);
      if (this.#draft.values.voice?.id === id) this.#draft.update({ voice: null });
    } catch (error) {
      this.#notices.post(this, `Could not delete “${id}”: ${error.message}`, error);
    }
    await this.#catalog.refresh();
  }

  /** The new voice is chosen, unless the choice has changed since the draft's values `before`. */
  async #run(job, before) {
    job.state = "running";
    this.changed();
    try {
      const voice = await api.cloneVoice(job);
      await this.#catalog.refresh();
      Object.assign(job, { state: "ready", name: voice.name, voice });
      const now = this.#draft.values;
      const isSame = (name) => now[name] === before[name];
      if (["voice", "mix", "usesMix"].every(isSame)) this.#draft.choose(voice);
    } catch (error) {
      job.state = "failed";
      this.#notices.post(job, `Could not clone: ${error.message}`, error);
    }
    this.changed();
  }

  #dropDeleted() {
    if (this.#catalog.error) return;
    for (const job of this.jobs) {
      if (job.state === "ready" && !this.#catalog.find(job.voice)) this.dismiss(job);
    }
  }
}
