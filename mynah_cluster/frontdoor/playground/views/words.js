// The words of the take, with the one that is being spoken lit.

import { byId, element, show } from "./dom.js";

// The browser lays out only the paragraph that grows, so short ones keep a long text cheap.
const PARAGRAPH_WORDS = { fewest: 40, most: 200 };
const SENTENCE_END = /[.!?…。！？]\P{L}*$/u;
const SKIP_SECONDS = { ArrowLeft: -5, ArrowRight: 5 };

/** Shows the timeline of a player's synthesis, and plays from a word that is clicked. */
export class Words {
  #player;
  #box = byId("words");
  #timeline = null;
  #spans = [];
  #lit = null;
  #lastLit = null; // while this is out of view, the reader has scrolled away

  constructor(player) {
    this.#player = player;
    this.#box.addEventListener("click", ({ target }) => {
      const word = this.#timeline.words[this.#spans.indexOf(target)];
      if (word && getSelection().isCollapsed) player.play(word.start);
    });
    this.#box.addEventListener("keydown", (event) => {
      if (!(event.key in SKIP_SECONDS) || event.altKey || event.metaKey) return;
      event.preventDefault();
      this.#lastLit = null;
      player.play((player.seconds ?? 0) + SKIP_SECONDS[event.key]);
    });
  }

  render() {
    const { synthesis, seconds } = this.#player;
    if (!synthesis) return;
    if (synthesis.timeline !== this.#timeline) this.#reset(synthesis.timeline);
    const { words, accuracy } = this.#timeline;
    while (this.#spans.length < words.length) this.#append(words[this.#spans.length].word);
    byId("words-field").hidden = !words.length && !synthesis.isOpen;
    show("words-accuracy", accuracy ? `Word times are ${accuracy}.` : "");
    if (seconds === null) this.#lastLit = null;
    this.#light(seconds === null ? null : this.#spans[this.#timeline.indexAt(seconds)]);
  }

  #reset(timeline) {
    this.#timeline = timeline;
    this.#spans = [];
    this.#lit = this.#lastLit = null;
    this.#box.replaceChildren();
  }

  #append(word) {
    const count = this.#box.lastChild?.childElementCount ?? Infinity;
    const isBetweenSentences = SENTENCE_END.test(this.#spans.at(-1)?.textContent ?? "");
    const limit = isBetweenSentences ? PARAGRAPH_WORDS.fewest : PARAGRAPH_WORDS.most;
    if (count >= limit) this.#box.append(element("p", { dir: "auto" }));
    const span = element("span", {}, word);
    this.#box.lastChild.append(span, " ");
    this.#spans.push(span);
  }

  #light(span) {
    if (span === this.#lit) return;
    this.#lit?.removeAttribute("aria-current");
    this.#lit = span;
    if (!span) return;
    span.ariaCurrent = "true";
    const isFollowing = !this.#lastLit || this.#isInView(this.#lastLit);
    if (isFollowing && !this.#isInView(span, 1)) {
      this.#box.scrollTop = span.offsetTop - 1.5 * span.offsetHeight;
    }
    this.#lastLit = span;
  }

  /** Whether the box shows a word, and `lines` more below it. */
  #isInView({ offsetTop, offsetHeight }, lines = 0) {
    const top = offsetTop - this.#box.scrollTop;
    return top >= 0 && top + (1 + lines) * offsetHeight <= this.#box.clientHeight;
  }
}
