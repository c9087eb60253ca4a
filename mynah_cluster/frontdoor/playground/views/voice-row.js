// One voice of the list, with its buttons.

import { fromTemplate, show } from "./dom.js";

/** `actions` has a function of the voice for each button: choose, mix, remove and sample. */
export function voiceRow(voice, model, actions) {
  const row = fromTemplate("voice-row");
  show(row.choose, voice.name);
  row.mix.ariaLabel = row.mix.title = `Mix in ${voice.name}`;
  row.remove.ariaLabel = row.remove.title = `Delete ${voice.name}`;
  row.sample.ariaLabel = row.sample.title = `Hear ${voice.name}`;
  if (voice.licence) row.choose.title = `Licence: ${voice.licence}`;
  if (voice.custom || !model?.mixes_voices) row.mix.remove();
  if (!voice.custom) row.remove.remove();
  for (const [name, act] of Object.entries(actions)) {
    row[name].addEventListener("click", () => act(voice));
  }
  return { ...row, voice };
}

export function markRow(row, { isChosen, isMixed, canMix, isHeard }) {
  press(row.choose, isChosen);
  press(row.mix, isMixed);
  press(row.sample, isHeard);
  row.mix.disabled = !isMixed && !canMix;
}

function press(button, isPressed) {
  if (button.ariaPressed !== String(isPressed)) button.ariaPressed = String(isPressed);
}
