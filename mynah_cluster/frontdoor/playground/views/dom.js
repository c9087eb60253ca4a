// Text reaches the page only as text nodes, so it can never become markup.

const LIST = new Intl.ListFormat("en-GB");

export const byId = (id) => document.getElementById(id);
/** Lets the functions below take an element or its id. */
const found = (target) => (typeof target === "string" ? byId(target) : target);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** A copy of a template, and its descendants by their `data-part`. */
export function fromTemplate(id) {
  const root = byId(id).content.firstElementChild.cloneNode(true);
  const parts = [...root.querySelectorAll("[data-part]")].map((part) => [part.dataset.part, part]);
  return { root, ...Object.fromEntries(parts) };
}

/** Leaves equal text alone, which a live region would announce again. */
export function show(target, text, tone) {
  const shown = found(target);
  if (shown.textContent !== text) shown.textContent = text;
  if (tone) shown.dataset.tone = tone;
}

/** Disabling the focused control would strand a keyboard, so the focus goes to its heir. */
export function enable(target, isEnabled, heir) {
  const control = found(target);
  if (!isEnabled && document.activeElement === control) found(heir).focus({ preventScroll: true });
  control.disabled = !isEnabled;
}

/** Keeps a control and the draft's value of the same name equal. */
export function bind(id, draft) {
  const control = byId(id);
  const render = () => {
    if (control.value !== draft.values[id]) control.value = draft.values[id];
  };
  control.addEventListener("input", () => draft.update({ [id]: control.value }));
  draft.subscribe(render);
  render();
}

/** Gives a menu these [value, label] pairs. It is left alone if it has them, as it may be open. */
export function showOptions(id, pairs) {
  const menu = byId(id);
  const { value } = menu;
  const present = [...menu.options].map((option) => [option.value, option.text]);
  if (JSON.stringify(present) === JSON.stringify(pairs)) return;
  menu.replaceChildren(...pairs.map(([each, label]) => new Option(label, each)));
  if (pairs.some(([each]) => each === value)) menu.value = value;
}

/** Like replaceChildren, but a child that stays keeps its focus, and a screen reader its place. */
export function showChildren(parent, children) {
  const kept = new Set(children);
  for (const child of [...parent.children]) if (!kept.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

/** Returns the rows of `items` by key, taken from `rows` where it has them. */
export function rowsFor(items, rows, make, keyOf = (item) => item) {
  return new Map(items.map((item) => [keyOf(item), rows.get(keyOf(item)) ?? make(item)]));
}

export function clock(seconds) {
  const whole = Math.floor(seconds);
  return `${Math.floor(whole / 60)}:${String(whole % 60).padStart(2, "0")}`;
}

export const counted = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const listed = (items) => LIST.format(items);
