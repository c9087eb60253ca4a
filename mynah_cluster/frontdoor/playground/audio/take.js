// The audio of one request, as far as it has arrived: mono, 16-bit, little-endian.

export const SAMPLE_RATE = 24_000;

const PAGE_SAMPLES = 20 * SAMPLE_RATE;
const MOST_PEAKS = 2048;

/** Samples that can be read while more arrive, and their peaks for drawing. */
export class Take {
  samples = 0;
  /** Levels from 0 to 1, each for `samplesPerPeak` samples. */
  peaks = [];
  samplesPerPeak = 32;

  // Full pages become blobs, which are outside the heap and which a browser may move to disk.
  #pages = [];
  #tail = new Uint8Array(2 * PAGE_SAMPLES);
  #tailBytes = 0;

  get seconds() {
    return this.samples / SAMPLE_RATE;
  }

  /** A chunk may end in the middle of a sample, which then counts once it is whole. */
  append(bytes) {
    while (bytes.length) {
      const part = bytes.subarray(0, this.#tail.length - this.#tailBytes);
      this.#tail.set(part, this.#tailBytes);
      this.#tailBytes += part.length;
      this.#measure();
      if (this.#tailBytes === this.#tail.length) {
        this.#pages.push(new Blob([this.#tail]));
        this.#tailBytes = 0;
      }
      bytes = bytes.subarray(part.length);
    }
  }

  /** Up to `most` samples as floats: fewer at the end of a page, or of the audio. */
  async read(start, most) {
    const page = this.#pages[Math.floor(start / PAGE_SAMPLES)];
    const offset = start % PAGE_SAMPLES;
    const length = Math.min(most, this.samples - start, PAGE_SAMPLES - offset);
    const range = [2 * offset, 2 * (offset + length)];
    const view = new DataView(
      page ? await page.slice(...range).arrayBuffer() : this.#tail.buffer.slice(...range),
    );
    return Float32Array.from({ length }, (_, index) => view.getInt16(2 * index, true) / 32768);
  }

  wav() {
    const tail = this.#tail.subarray(0, 2 * (this.samples % PAGE_SAMPLES));
    return new Blob([wavHeader(2 * this.samples), ...this.#pages, tail], { type: "audio/wav" });
  }

  #measure() {
    const view = new DataView(this.#tail.buffer);
    for (let at = 2 * (this.samples % PAGE_SAMPLES); at + 2 <= this.#tailBytes; at += 2) {
      if (this.samples === MOST_PEAKS * this.samplesPerPeak) this.#halvePeaks();
      const index = Math.floor(this.samples++ / this.samplesPerPeak);
      const level = Math.abs(view.getInt16(at, true)) / 32768;
      this.peaks[index] = Math.max(this.peaks[index] ?? 0, level);
    }
  }

  /** So an hour costs no more to draw than a sentence. */
  #halvePeaks() {
    const old = this.peaks;
    const louderOfPair = (_, pair) => Math.max(old[2 * pair], old[2 * pair + 1]);
    this.peaks = Array.from({ length: old.length / 2 }, louderOfPair);
    this.samplesPerPeak *= 2;
  }
}

function wavHeader(dataBytes) {
  const u16 = (value) => Uint8Array.of(value, value >>> 8);
  const u32 = (value) => Uint8Array.of(value, value >>> 8, value >>> 16, value >>> 24);
  const [pcm, channels, frameBytes, bits] = [1, 1, 2, 16].map(u16);
  return new Blob([
    ...["RIFF", u32(36 + dataBytes), "WAVE"],
    ...["fmt ", u32(16), pcm, channels, u32(SAMPLE_RATE), u32(2 * SAMPLE_RATE), frameBytes, bits],
    ...["data", u32(dataBytes)],
  ]);
}
