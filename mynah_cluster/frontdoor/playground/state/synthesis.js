// One streamed request: its audio, its words, its timings and how it ended.

import { SAMPLE_RATE, Take } from "../audio/take.js";
import * as api from "../server/api.js";
import { audioOf, eventsIn } from "../server/events.js";
import { Timeline } from "./timeline.js";

const AS_EVENTS = {
  response_format: "pcm",
  sample_rate: SAMPLE_RATE,
  stream_format: "sse",
  timestamps: true,
};

/** The speech for some settings, from its request to its last event. */
export class Synthesis {
  take = new Take();
  timeline = new Timeline();
  /** "waiting" and "streaming", and then one of "complete", "capped", "stopped" and "failed". */
  state = "waiting";
  error = null;
  seed = null;
  firstAudioMs = null;
  rtf = null;

  #connection = new AbortController();

  constructor(settings) {
    this.settings = settings;
  }

  get isOpen() {
    return this.state === "waiting" || this.state === "streaming";
  }

  async run(onChange) {
    try {
      await this.#receive(onChange);
    } catch (error) {
      if (this.state === "stopped") return;
      this.error = error instanceof api.ApiError ? error : brokenStream();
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
    const started = performance.now();
    const response = await api.speech({ ...this.settings.request, ...AS_EVENTS }, signal);
    signal.throwIfAborted();
    this.state = "streaming";
    this.seed = api.seedOf(response);
    this.timeline.accuracy = response.headers.get("X-Timestamps");
    for await (const events of eventsIn(response.body)) {
      signal.throwIfAborted();
      for (const event of events) this.#handle(event, performance.now() - started);
      if (!this.isOpen) return;
      onChange();
    }
    throw brokenStream();
  }

  #handle(event, elapsedMs) {
    switch (event.type) {
      case "speech.audio.delta":
        this.take.append(audioOf(event));
        this.firstAudioMs ??= elapsedMs;
        this.rtf = elapsedMs / 1000 / this.take.seconds;
        break;
      case "speech.audio.timestamps":
        this.timeline.add(event.words);
        break;
      case "speech.audio.done":
        this.state = event.finish_reason === "capped" ? "capped" : "complete";
        break;
      case "speech.audio.error":
        throw new api.ApiError(event.error.message, "refused");
    }
  }
}

const brokenStream = () => new api.ApiError("the stream broke before its end", "unreachable");
