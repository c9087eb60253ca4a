// Draws a take as bars, with the part already heard in colour.

import { SAMPLE_RATE } from "../audio/take.js";

const BAR = 2;
const PITCH = 4;
const MARGIN = 12;
const SHORTEST_SPAN = 2 * SAMPLE_RATE; // or the first chunk would be stretched over the whole width

export function drawWaveform(canvas, take, position) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const style = getComputedStyle(canvas);
  const [heard, ahead] = ["--signal", "--edge"].map((name) => style.getPropertyValue(name));

  const bars = Math.floor((width - 2 * MARGIN) / PITCH);
  const samplesPerBar = Math.max(take.samples, SHORTEST_SPAN) / bars;
  const loudest = Math.max(0.1, ...take.peaks);
  for (let bar = 0; bar < bars; bar++) {
    const start = bar * samplesPerBar;
    const peaks = take.peaks.slice(
      Math.floor(start / take.samplesPerPeak),
      Math.ceil((start + samplesPerBar) / take.samplesPerPeak),
    );
    const length = Math.max(BAR, (Math.max(0, ...peaks) / loudest) * (height - 2 * MARGIN));
    pen.fillStyle = start < position ? heard : ahead;
    pen.fillRect(MARGIN + bar * PITCH, (height - length) / 2, BAR, length);
  }
}
