// The format menu, and the buttons that start and cancel a download.

import { watch } from "../state/observable.js";
import { bind, byId, element, enable, show } from "./dom.js";

const URL_LIFE_MS = 60_000; // nothing tells a page when the browser has finished with a link

export function setUpDownload({ downloader, draft, notices, player, settings }) {
  const [start, cancel] = [byId("download"), byId("cancel-download")];

  bind("format", draft);
  start.addEventListener("click", async () => {
    if (!byId("speech-form").reportValidity()) return;
    const file = await downloader.download(settings(), player.synthesis, draft.values.format);
    if (file) save(file);
  });
  cancel.addEventListener("click", () => downloader.cancel());

  watch([notices], () => show("download-error", notices.text(downloader)));
  watch([downloader, player], () => {
    const focused = document.activeElement;
    const { isBusy, status } = downloader;
    show("download-status", status);
    cancel.hidden = !isBusy;
    enable(start, !isBusy && !player.synthesis?.isOpen, isBusy ? cancel : "speak");
    if (!isBusy && focused === cancel) byId(start.disabled ? "speak" : "download").focus();
  });
}

function save({ blob, name }) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), URL_LIFE_MS);
}
