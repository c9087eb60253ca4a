// The form for the API key, which shows while the server refuses this tab.

import { watch } from "../state/observable.js";
import { byId, show } from "./dom.js";

export function setUpKey({ connection, notices }) {
  const [form, field] = [byId("key-form"), byId("key")];

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    notices.clear(form);
    try {
      await connection.useKey(field.value.trim());
    } catch (error) {
      notices.post(form, `Could not use this key: ${error.message}`, error);
    }
  });
  field.addEventListener("input", () => notices.clear(form));

  watch([notices], () => show("key-error", notices.text(form)));
  watch([connection], () => {
    if (form.hidden !== connection.isLocked) return;
    const focused = document.activeElement;
    form.hidden = !connection.isLocked;
    if (form.hidden) {
      field.value = "";
      if (form.contains(focused)) byId("text").focus();
    } else if (!focused.matches("textarea, input")) {
      field.focus(); // but never in the middle of typing, whose rest would land here
    }
  });
}
