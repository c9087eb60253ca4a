// Saves a synthesis as a file.

import * as api from "./api.js";

const URL_LIFE_MS = 60_000; // nothing tells a page when the browser has finished with a link

/** WAV is what was heard. The server encodes the other formats, from the same request and seed. */
export async function download(synthesis, format, signal) {
  const { request, seed, state, take } = synthesis;
  if (format === "wav") {
    return save(take.wav(), state === "complete" ? "speech.wav" : "speech-partial.wav");
  }
  const whole = { ...request, seed, response_format: format, stream: false };
  const response = await api.speech(whole, signal);
  return save(await response.blob(), `speech.${format}`);
}

function save(blob, name) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), URL_LIFE_MS);
  return name;
}
