// Text reaches the page only as text nodes, so it can never become markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Leaves equal text alone, which a live region would announce again. */
export function show(id, text, tone) {
  const target = byId(id);
  if (target.textContent !== text) target.textContent = text;
  if (tone) target.dataset.tone = tone;
}

/** Disabling the focused control would strand a keyboard, so the focus goes to its heir. */
export function enable(id, isEnabled, heirId) {
  const control = byId(id);
  if (!isEnabled && document.activeElement === control) byId(heirId).focus({ preventScroll: true });
  control.disabled = !isEnabled;
}

export function clock(seconds) {
  const whole = Math.floor(seconds);
  return `${Math.floor(whole / 60)}:${String(whole % 60).padStart(2, "0")}`;
}
