// Makes the file of the present settings.

import * as api from "../server/api.js";
import { Observable } from "./observable.js";
import { changesSince, fileRequest, isRandom } from "./settings.js";

/** One download at a time. Its errors are the notices whose place is the downloader. */
export class Downloader extends Observable {
  status = "";

  #notices;
  #connection = null;

  constructor(notices) {
    super();
    this.#notices = notices;
  }

  get isBusy() {
    return this.#connection !== null;
  }

  /** Resolves to { name, blob }, or to null after a failure or a cancel. */
  async download(settings, synthesis, format) {
    const { signal } = (this.#connection = new AbortController());
    this.#notices.clear(this);
    this.#report("Making the file…");
    try {
      const file =
        heardFile(settings, synthesis, format) ??
        (await newFile(fileRequest(settings, synthesis, format), signal));
      this.#end(`Downloaded ${file.name}${file.note ?? ""}.`);
      return file;
    } catch (error) {
      if (!signal.aborted) this.#notices.post(this, `Could not download: ${error.message}`, error);
      this.#end(signal.aborted ? "The download was cancelled." : "");
      return null;
    }
  }

  cancel() {
    this.#connection?.abort();
  }

  /** Drops what was said of the last download, which was of other settings. */
  forget() {
    this.#notices.clearRefusal(this);
    if (!this.isBusy) this.#report("");
  }

  #end(status) {
    this.#connection = null;
    this.#report(status);
  }

  #report(status) {
    this.status = status;
    this.changed();
  }
}

/** The page can write only WAV. The server encodes the other formats. */
function heardFile(settings, synthesis, format) {
  if (format !== "wav" || !synthesis?.take.samples) return null;
  if (changesSince(synthesis, settings).length) return null;
  const isWhole = synthesis.state === "complete" || synthesis.state === "capped";
  return { name: isWhole ? "speech.wav" : "speech-partial.wav", blob: synthesis.take.wav() };
}

async function newFile(request, signal) {
  const { blob, seed } = await api.speechFile(request, signal);
  const note = isRandom(request) ? `, with seed ${seed}` : "";
  return { name: `speech.${request.response_format}`, blob, note };
}
