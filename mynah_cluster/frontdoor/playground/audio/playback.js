// Plays a take through Web Audio while it is still growing.

import { SAMPLE_RATE } from "./take.js";

const LEAD = 0.12 * SAMPLE_RATE; // a start waits this long, so that a late chunk leaves no gap
const HORIZON = 4 * SAMPLE_RATE; // no more than this is decoded ahead of the listener
const PIECE = SAMPLE_RATE;

let context;

/** Call it inside a click or a key press, or the browser keeps the page silent. */
export function wakeAudio() {
  // At any other rate each piece would be resampled alone, with a click at every seam.
  context ??= new AudioContext({ sampleRate: SAMPLE_RATE });
  context.resume();
  // Otherwise an iPhone's silent switch mutes Web Audio.
  if (navigator.audioSession) navigator.audioSession.type = "playback";
}

/** One playing of a take, from the sample `start`. */
export class Playback {
  #take;
  #onChange;
  #sources = new Set();
  #resumedAt; // the sample that followed the last silence
  #cursor; // the take's next sample to schedule
  #due = 0; // when it will sound, in whole frames of the context, so that pieces meet exactly
  #isFeeding = false;
  #isStopped = false;

  constructor(take, onChange, start = 0) {
    this.#take = take;
    this.#onChange = onChange;
    this.#resumedAt = this.#cursor = start;
    wakeAudio();
  }

  get isStopped() {
    return this.#isStopped;
  }

  get isPlaying() {
    return !this.#isStopped && (this.#sources.size > 0 || this.#cursor < this.#take.samples);
  }

  /** The sample being heard. */
  get position() {
    const heardUpTo = now() - (context.outputLatency ?? 0) * SAMPLE_RATE;
    const unheard = Math.max(0, this.#due - heardUpTo);
    return Math.max(this.#resumedAt, this.#cursor - unheard);
  }

  /** Call it when the take has grown. Each piece's end calls it too: hidden tabs delay timers. */
  async feed() {
    if (this.#isFeeding) return;
    this.#isFeeding = true;
    while (!this.#isStopped && this.#cursor < this.#take.samples && this.#due - now() < HORIZON) {
      const samples = await this.#take.read(this.#cursor, PIECE);
      if (!this.#isStopped) this.#schedule(samples);
    }
    this.#isFeeding = false;
  }

  stop() {
    this.#isStopped = true;
    for (const source of this.#sources) source.stop();
  }

  #schedule(samples) {
    const buffer = context.createBuffer(1, samples.length, SAMPLE_RATE);
    buffer.copyToChannel(samples, 0);
    const source = new AudioBufferSourceNode(context, { buffer });
    source.connect(context.destination);
    source.addEventListener("ended", () => {
      source.disconnect();
      this.#sources.delete(source);
      this.feed();
      this.#onChange();
    });
    if (this.#due <= now()) {
      this.#due = now() + LEAD;
      this.#resumedAt = this.#cursor;
    }
    source.start(this.#due / SAMPLE_RATE);
    this.#sources.add(source);
    this.#due += samples.length;
    this.#cursor += samples.length;
  }
}

const now = () => Math.round(context.currentTime * SAMPLE_RATE);
