// Speaks and plays. The page has one player for the text, and one for the samples of voices.

import { Playback } from "../audio/playback.js";
import { SAMPLE_RATE } from "../audio/take.js";
import { Observable } from "./observable.js";
import { Synthesis } from "./synthesis.js";

/** The latest synthesis and its playback. Its errors are the notices whose place is the player. */
export class Player extends Observable {
  synthesis = null;

  #notices;
  #playback = null;

  constructor(notices) {
    super();
    this.#notices = notices;
  }

  /** Whether sound is playing, or will as soon as it arrives. */
  get isPlaying() {
    const playback = this.#playback;
    if (!playback || playback.isStopped) return false;
    return playback.isPlaying || this.synthesis.isOpen;
  }

  get isBusy() {
    return this.isPlaying || Boolean(this.synthesis?.isOpen);
  }

  /** The time in the take that is being heard, or null. */
  get seconds() {
    return this.isPlaying ? this.#playback.position / SAMPLE_RATE : null;
  }

  async speak(settings) {
    this.synthesis?.stop();
    this.#notices.clear(this);
    const synthesis = (this.synthesis = new Synthesis(settings));
    this.play();
    await synthesis.run(() => {
      this.#playback.feed();
      this.changed();
    });
    const { error } = synthesis;
    if (error) this.#notices.post(this, `Could not speak: ${error.message}`, error);
  }

  play(seconds = 0) {
    const { take } = this.synthesis;
    const start = Math.min(Math.max(0, Math.ceil(seconds * SAMPLE_RATE)), take.samples);
    this.#playback?.stop();
    this.#playback = new Playback(take, () => this.changed(), start);
    this.#playback.feed();
    this.changed();
  }

  /** Ends the sound, and lets the rest of the audio arrive. */
  silence() {
    this.#playback?.stop();
    this.changed();
  }

  stop() {
    this.synthesis?.stop();
    this.silence();
  }
}
