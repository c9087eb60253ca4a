// One streamed request: its audio, its timings and how it ended.

import * as api from "./api.js";
import { SAMPLE_RATE, Take } from "./take.js";

export class Synthesis {
  take = new Take();
  /** "waiting" and "streaming", and then one of "complete", "stopped" and "failed". */
  state = "waiting";
  error = "";
  seed = null;
  firstAudioMs = null;
  rtf = null;

  #connection = new AbortController();

  constructor(request) {
    this.request = request;
  }

  get isOpen() {
    return this.state === "waiting" || this.state === "streaming";
  }

  async run(onChange) {
    try {
      await this.#receive(onChange);
      this.state = "complete";
    } catch (error) {
      if (this.state === "stopped") return;
      // After the status line, a dropped connection is the server's only way to report a failure.
      this.error =
        this.state === "streaming"
          ? "The stream broke before its end, so this audio is incomplete."
          : `Could not speak: ${error.message}`;
      this.state = "failed";
    }
    onChange();
  }

  /** Hangs up, which frees the worker's slot. */
  stop() {
    if (!this.isOpen) return;
    this.state = "stopped";
    this.#connection.abort();
  }

  async #receive(onChange) {
    const { signal } = this.#connection;
    const asPcm = { response_format: "pcm", sample_rate: SAMPLE_RATE };
    const started = performance.now();
    const response = await api.speech({ ...this.request, ...asPcm }, signal);
    signal.throwIfAborted();
    this.state = "streaming";
    this.seed = Number(response.headers.get("X-Seed"));
    const reader = response.body.getReader();
    for (;;) {
      const { value, done } = await reader.read();
      signal.throwIfAborted();
      if (done) return;
      const elapsedMs = performance.now() - started;
      this.take.append(value);
      if (this.take.samples) {
        this.firstAudioMs ??= elapsedMs;
        this.rtf = elapsedMs / 1000 / this.take.seconds;
      }
      onChange();
    }
  }
}
