// How views learn that the state has changed.

/** State that calls its listeners after each change. */
export class Observable {
  #listeners = [];

  subscribe(listener) {
    this.#listeners.push(listener);
  }

  changed() {
    for (const listener of this.#listeners) listener();
  }
}

/** Calls `listener` now, and after each change to any of `sources`. */
export function watch(sources, listener) {
  for (const source of sources) source.subscribe(listener);
  listener();
}
