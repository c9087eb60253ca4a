// Error messages, each of which lasts only as long as its cause.

import { Observable } from "./observable.js";

const READING_MS = 5000;
const PASSING_KINDS = ["unreachable", "unauthorized", "unavailable", "limited"];

/** At most one message for each place. Any value can name a place. */
export class Notices extends Observable {
  #byPlace = new Map();
  #problems = [];

  text(place) {
    return this.#byPlace.get(place)?.text ?? "";
  }

  post(place, text, { kind, retryAfterMs = 0 } = {}) {
    const until = Date.now() + Math.max(READING_MS, retryAfterMs);
    this.#byPlace.set(place, { text, kind, until, wasSeen: this.#problems.includes(kind) });
    this.changed();
  }

  clear(place) {
    if (this.#byPlace.delete(place)) this.changed();
  }

  /** Clears a message about the input, which has changed. One about the server stays. */
  clearRefusal(place) {
    if (!PASSING_KINDS.includes(this.#byPlace.get(place)?.kind)) this.clear(place);
  }

  /**
   * Takes the kinds of error that the server's health shows now, and clears those that have ended.
   * A cause that was too brief to show there keeps its message until it can have been read.
   */
  review(problems, now = Date.now()) {
    this.#problems = problems;
    for (const [place, notice] of this.#byPlace) {
      if (!PASSING_KINDS.includes(notice.kind)) continue;
      if (problems.includes(notice.kind)) notice.wasSeen = true;
      else if (notice.wasSeen || now >= notice.until) this.clear(place);
    }
  }
}
