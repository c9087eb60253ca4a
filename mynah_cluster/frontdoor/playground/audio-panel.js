// The Audio card: the latest synthesis, its playback and its download.

import { byId, clock, enable, show } from "./dom.js";
import { download } from "./download.js";
import { Playback } from "./playback.js";
import { Synthesis } from "./synthesis.js";
import { Take } from "./take.js";
import { drawWaveform } from "./waveform.js";

const STATES = {
  waiting: ["Waiting for audio", "busy"],
  streaming: ["Streaming", "busy"],
  playing: ["Playing", "busy"],
  complete: ["Complete", "good"],
  stopped: ["Stopped before the end", "none"],
  failed: ["Failed", "bad"],
};
const SILENCE = new Take();

let synthesis = null;
let playback = null;
let downloading = null; // an AbortController, while a file is on its way
let frame = null;

export function setUpAudio() {
  byId("stop").addEventListener("click", stop);
  byId("replay").addEventListener("click", play);
  byId("download").addEventListener("click", save);
  new ResizeObserver(requestPaint).observe(byId("waveform"));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", requestPaint);
}

export function speak(request) {
  stop();
  show("download-status", "");
  synthesis = new Synthesis(request);
  play();
  synthesis.run(() => {
    playback.feed();
    render();
  });
}

export function stop() {
  if (!synthesis) return;
  synthesis.stop();
  playback.stop();
  downloading?.abort();
  render();
}

function play() {
  playback?.stop();
  playback = new Playback(synthesis.take, render);
  playback.feed();
  render();
}

async function save() {
  if (downloading) return;
  const { signal } = (downloading = new AbortController());
  show("download-status", "Making the file…");
  render();
  try {
    const name = await download(synthesis, byId("format").value, signal);
    show("download-status", `Downloaded ${name}.`);
  } catch (error) {
    show("download-status", signal.aborted ? "" : `Could not download: ${error.message}`);
  }
  downloading = null;
  render();
}

function render() {
  const { state, error, isOpen, take, firstAudioMs, rtf, seed } = synthesis;
  show("state", ...STATES[state === "complete" && playback.isPlaying ? "playing" : state]);
  show("speech-error", error);
  show("first-audio", firstAudioMs === null ? "–" : `${Math.round(firstAudioMs)} ms`);
  show("rtf", rtf?.toFixed(rtf < 0.1 ? 3 : 2) ?? "–");
  show("length", take.samples ? length(take.seconds) : "–");
  show("seed-used", String(seed ?? "–"));
  enable("stop", isOpen || playback.isPlaying || downloading !== null, "speak");
  enable("replay", take.samples > 0, "speak");
  enable("download", take.samples > 0 && !isOpen, "speak");
  requestPaint();
}

function length(seconds) {
  return seconds < 60 ? `${seconds.toFixed(1)} s` : clock(seconds);
}

function requestPaint() {
  frame ??= requestAnimationFrame(() => {
    frame = null;
    const isMoving = playback?.isPlaying;
    const position = isMoving || synthesis?.isOpen ? playback.position : 0;
    drawWaveform(byId("waveform"), synthesis?.take ?? SILENCE, position);
    if (isMoving) requestPaint();
  });
}
