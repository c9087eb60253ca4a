// The request as a line for a POSIX shell, and the button that copies it.

import * as api from "./api.js";
import { byId, show } from "./dom.js";

// Linux refuses an argument over 128 KiB, and a character takes up to three bytes.
const LONGEST_ARGUMENT = 40_000;
// JSON leaves these as they are, but a terminal acts on them or hides them.
const INVISIBLE = /[\u007f-\u009f\u2028-\u202e\u2066-\u2069]/g;

export function setUpCurl() {
  byId("copy").addEventListener("click", async () => {
    show("copy-status", (await copy(byId("curl"))) ? "Copied" : "Selected: copy it by hand");
  });
}

export function showCurl(request, format, needsKey) {
  const whole = { ...request, response_format: format, stream: false };
  const json = JSON.stringify(whole, null, 1).replace(/\n ?/g, " "); // one line, spaced to wrap
  const body = quoted(json.replace(INVISIBLE, escaped));
  const isPiped = body.length > LONGEST_ARGUMENT; // printf is built in, so it has no such limit
  const lines = [
    ...(isPiped ? [`printf %s ${body} |`] : []),
    `curl --fail ${quoted(api.url("v1/audio/speech"))}`,
    ...(needsKey ? ['-H "Authorization: Bearer $MYNAH_API_KEY"'] : []),
    "-H 'Content-Type: application/json'",
    `-d ${isPiped ? "@-" : body}`,
    `-o speech.${format}`,
  ];
  show("curl", lines.join(" \\\n  "));
  show("copy-status", "");
}

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
const escaped = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;

async function copy(source) {
  try {
    await navigator.clipboard.writeText(source.textContent);
    return true;
  } catch {
    // Over plain HTTP there is no navigator.clipboard.
    getSelection().selectAllChildren(source);
    return document.execCommand("copy");
  }
}
