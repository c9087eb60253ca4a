// The curl line for the present settings, and the button that copies it.

import * as api from "../server/api.js";
import { curlLine } from "../state/curl.js";
import { watch } from "../state/observable.js";
import { fileRequest } from "../state/settings.js";
import { byId, show } from "./dom.js";

// Laying out a long line at each key press would slow the typing.
const LONG_TEXT = 5000;
const LONG_TEXT_DELAY_MS = 400;

export function setUpCurl({ catalog, connection, draft, player, settings }) {
  let timer;

  function render() {
    const request = fileRequest(settings(), player.synthesis, draft.values.format);
    const line = curlLine(api.url("v1/audio/speech"), request, connection.needsKey);
    if (line !== byId("curl").textContent) show("copy-status", "");
    show("curl", line);
  }

  function schedule() {
    if (draft.values.text.length < LONG_TEXT) return render();
    timer ??= setTimeout(() => {
      timer = null;
      render();
    }, LONG_TEXT_DELAY_MS);
  }

  byId("copy").addEventListener("click", async () => {
    render();
    show("copy-status", (await copy(byId("curl"))) ? "Copied" : "Selected: copy it by hand");
  });
  draft.subscribe(() => {
    clearTimeout(timer); // so it waits for a pause in the typing
    timer = null;
  });
  watch([draft, catalog, connection, player], schedule);
}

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
