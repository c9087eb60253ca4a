// The voices of the mix, each with a slider for its weight.

import { keyOf } from "../state/catalog.js";
import { MOST_MIXED } from "../state/draft.js";
import { watch } from "../state/observable.js";
import { byId, fromTemplate, rowsFor, show, showChildren } from "./dom.js";

const HINT = "Add voices with + in the list. The first gives the language.";

export function setUpMix({ draft }) {
  const toggle = byId("uses-mix");
  let rows = new Map();

  function makeRow(voice) {
    const row = fromTemplate("mix-row");
    show(row.name, voice.id);
    row.weight.ariaLabel = `Weight of ${voice.id}`;
    row.weight.addEventListener("input", () => draft.weigh(voice, row.weight.valueAsNumber));
    row.remove.ariaLabel = `Remove ${voice.id} from the mix`;
    row.remove.addEventListener("click", () => {
      byId(draft.values.mix.length > 1 ? "uses-mix" : "voice").focus();
      draft.removeFromMix(voice);
    });
    return row;
  }

  toggle.addEventListener("click", () => draft.update({ usesMix: toggle.ariaChecked !== "true" }));
  watch([draft], () => {
    const { mix, usesMix } = draft.values;
    const total = mix.reduce((sum, { weight }) => sum + weight, 0);
    rows = rowsFor(mix, rows, makeRow, keyOf);
    for (const part of mix) {
      const row = rows.get(keyOf(part));
      const share = `${Math.round((100 * part.weight) / total)}%`;
      Object.assign(row.weight, { value: part.weight, ariaValueText: share });
      show(row.share, share);
    }
    showChildren(byId("mix-parts"), [...rows.values()].map(({ root }) => root));
    show("mix-hint", mix.length < MOST_MIXED ? HINT : `A mix has at most ${MOST_MIXED} voices.`);
    byId("mix").hidden = mix.length === 0;
    toggle.ariaChecked = String(usesMix);
  });
}
