// Makes a long list of rows one stop for the Tab key, with the arrow keys to move among them.

const PAGE_ROWS = 8;

/** Tab reaches the buttons of one row only. */
export class RovingFocus {
  #list;
  #active = null;

  constructor(list) {
    this.#list = list;
    list.addEventListener("focusin", ({ target }) => this.#activate(target.closest("li")));
    list.addEventListener("keydown", (event) => this.#move(event));
  }

  /** Call it after the rows have changed. Tab then leads to `preferred`, or to the first row. */
  update(preferred) {
    if (this.#list.contains(document.activeElement)) return;
    this.#activate(this.#list.contains(preferred) ? preferred : this.#list.querySelector("li"));
  }

  focus() {
    this.#active?.querySelector("button").focus();
  }

  #activate(row) {
    if (!row) return;
    for (const button of this.#active ? buttonsOf(this.#active) : []) button.tabIndex = -1;
    for (const button of buttonsOf(row)) button.tabIndex = 0;
    this.#active = row;
  }

  #move(event) {
    const rows = [...this.#list.querySelectorAll("li")];
    const step = {
      ArrowUp: -1,
      ArrowDown: 1,
      PageUp: -PAGE_ROWS,
      PageDown: PAGE_ROWS,
      Home: -rows.length,
      End: rows.length,
    }[event.key];
    if (!step) return;
    event.preventDefault();
    const index = Math.min(Math.max(0, rows.indexOf(this.#active) + step), rows.length - 1);
    const buttons = buttonsOf(rows[index]);
    const { part } = event.target.dataset;
    (buttons.find(({ dataset, disabled }) => dataset.part === part && !disabled) ?? buttons[0]).focus();
  }
}

const buttonsOf = (row) => [...row.querySelectorAll("button")];
