// The words of a take, with their times in seconds.

const HOLD_SECONDS = 0.3; // so that the light does not flicker in the gaps between words

/** Words of { word, start, end }, in the order in which they are spoken. */
export class Timeline {
  words = [];
  /** "exact" or "estimated", once the server has said which. */
  accuracy = null;

  add(words) {
    for (const word of words) this.words.push(word);
  }

  /** The index of the word that is being spoken at `seconds`, or -1 in a silence. */
  indexAt(seconds) {
    let [begun, end] = [0, this.words.length];
    while (begun < end) {
      const middle = (begun + end) >> 1;
      if (this.words[middle].start <= seconds) begun = middle + 1;
      else end = middle;
    }
    return seconds < this.words[begun - 1]?.end + HOLD_SECONDS ? begun - 1 : -1;
  }
}
