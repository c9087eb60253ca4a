// The Audio card: the state, figures and waveform of the latest synthesis.

import { SAMPLE_RATE, Take } from "../audio/take.js";
import { watch } from "../state/observable.js";
import { changesSince } from "../state/settings.js";
import { byId, clock, enable, listed, show } from "./dom.js";
import { drawWaveform } from "./waveform.js";
import { Words } from "./words.js";

const STATES = {
  none: ["Nothing yet", "none"],
  waiting: ["Waiting for audio", "busy"],
  streaming: ["Streaming", "busy"],
  playing: ["Playing", "busy"],
  complete: ["Complete", "good"],
  capped: ["Cut short by the model", "bad"],
  old: ["Out of date", "none"],
  stopped: ["Stopped before the end", "none"],
  failed: ["Failed", "bad"],
  broken: ["Failed, and incomplete", "bad"],
};
const NOTHING = { state: "none", take: new Take(), firstAudioMs: null, rtf: null, seed: null };

export function setUpAudio({ catalog, draft, notices, player, settings }) {
  const words = new Words(player);
  let frame = null;

  function requestPaint() {
    frame ??= requestAnimationFrame(() => {
      frame = null;
      const { seconds, synthesis } = player;
      drawWaveform(byId("waveform"), (synthesis ?? NOTHING).take, (seconds ?? 0) * SAMPLE_RATE);
      words.render();
      if (player.isPlaying) requestPaint();
    });
  }

  function render() {
    const synthesis = player.synthesis ?? NOTHING;
    const changes = synthesis.take.samples ? changesSince(synthesis, settings()) : [];
    show("state", ...STATES[stateOf(synthesis, player.isPlaying, changes.length > 0)]);
    show("old-take", changes.length ? oldTakeNote(changes) : "");
    showFigures(synthesis);
    enable("replay", synthesis.take.samples > 0, "speak");
    requestPaint();
  }

  byId("replay").addEventListener("click", () => player.play());
  new ResizeObserver(requestPaint).observe(byId("waveform"));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", requestPaint);
  watch([player, draft, catalog], render);
  watch([notices], () => show("speech-error", notices.text(player)));
}

function stateOf({ state, take }, isPlaying, isOld) {
  if (state === "failed" && take.samples) return "broken";
  if (state !== "complete") return state;
  return isPlaying ? "playing" : isOld ? "old" : state;
}

const oldTakeNote = (changes) =>
  `This audio is from before a change to the ${listed(changes)}. ` +
  "Speak and Download use the present settings.";

function showFigures({ take, firstAudioMs, rtf, seed }) {
  const length = take.seconds < 60 ? `${take.seconds.toFixed(1)} s` : clock(take.seconds);
  show("first-audio", firstAudioMs === null ? "–" : `${Math.round(firstAudioMs)} ms`);
  show("rtf", rtf?.toFixed(rtf < 0.1 ? 3 : 2) ?? "–");
  show("length", take.samples ? length : "–");
  show("seed-used", String(seed ?? "–"));
}
