// The server's health, and whether it accepts this tab's key.

import * as api from "../server/api.js";
import { Observable } from "./observable.js";
import * as storage from "./storage.js";

/** The latest answer of /health, and what follows from it. */
export class Connection extends Observable {
  /** Undefined before the first answer, and null while there is none. */
  report;
  isLocked = false;

  #key = storage.read("key") ?? "";

  constructor() {
    super();
    api.setKey(this.#key);
  }

  get needsKey() {
    return this.isLocked || this.#key !== "";
  }

  /** The kinds of ApiError that a call may meet now. */
  get problems() {
    const present = {
      unreachable: !this.report,
      unavailable: this.report?.status !== "ok",
      unauthorized: this.isLocked,
    };
    return Object.keys(present).filter((kind) => present[kind]);
  }

  async check() {
    const key = this.#key;
    const report = await api.health(key);
    if (key === this.#key) this.#take(report); // an answer to an earlier key says nothing now
  }

  /** Keeps the key if the server accepts it, and otherwise throws. */
  async useKey(key) {
    const report = await api.health(key);
    if (!report) throw api.unreachable();
    if (!report.workers) throw new api.ApiError("the server refused it", "unauthorized");
    this.#key = key;
    api.setKey(key);
    storage.write("key", key);
    this.#take(report);
  }

  #take(report) {
    this.report = report;
    if (report) this.isLocked = !report.workers; // without a good key it gives only the status
    this.changed();
  }
}
