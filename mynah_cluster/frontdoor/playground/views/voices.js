// The Voices card: its search and filters, and the list of voices by model and language.

import { keyOf } from "../state/catalog.js";
import { watch } from "../state/observable.js";
import { baseOf, grouped, matching, spokenLanguages } from "../state/search.js";
import { sampleSettings } from "../state/settings.js";
import { byId, counted, fromTemplate, rowsFor, show, showChildren, showOptions } from "./dom.js";
import { RovingFocus } from "./roving.js";
import { markRow, voiceRow } from "./voice-row.js";

// The key's form and the page's header already report these.
const SHOWN_ELSEWHERE = ["unauthorized", "unreachable"];

export function setUpVoices({ catalog, clones, draft, notices, sampler, settings }) {
  const list = byId("voices");
  const roving = new RovingFocus(list);
  let rows = new Map();
  let groups = new Map();

  const isHeard = (voice) =>
    sampler.isBusy && keyOf(sampler.synthesis.settings.voice) === keyOf(voice);
  const chosenRow = () => rows.get(keyOf(settings().voice ?? {}))?.root;

  const actions = {
    choose(voice) {
      draft.choose(voice);
      const language = filteredLanguage(voice);
      if (language && !voice.language) draft.update({ language });
    },
    mix(voice) {
      if (draft.isMixed(voice)) draft.removeFromMix(voice);
      else draft.addToMix(voice, settings().voice);
    },
    remove(voice) {
      if (confirm(`Delete the voice “${voice.name}” for everyone who uses this server?`)) {
        clones.delete(voice);
      }
    },
    sample(voice) {
      const language = filteredLanguage(voice) ?? voice.languages[0];
      if (isHeard(voice)) sampler.stop();
      else sampler.speak(sampleSettings(voice, catalog.modelOf(voice), language));
    },
  };

  const makeRow = (voice) => voiceRow(voice, catalog.modelOf(voice), actions);

  function renderCatalog() {
    const { models, voices, error } = catalog;
    const isFirst = rows.size === 0;
    showOptions("model-filter", [["", "All models"], ...models.map(({ id }) => [id, id])]);
    showOptions("language-filter", [["", "All languages"], ...spokenLanguages(voices)]);
    const isShown = error && !SHOWN_ELSEWHERE.includes(error.kind);
    show("voices-error", isShown ? `Could not list the voices: ${error.message}` : "");
    rows = rowsFor(voices, rows, makeRow, keyOf);
    renderList();
    renderMarks();
    if (isFirst) centre(list, chosenRow());
  }

  function renderList() {
    const hadFocus = list.contains(document.activeElement);
    const found = matching(catalog.voices, filters());
    const wanted = grouped(found);
    groups = rowsFor(wanted, groups, groupOf, ({ key }) => key);
    for (const { key, voices } of wanted) {
      showChildren(groups.get(key).rows, voices.map((voice) => rows.get(keyOf(voice)).root));
    }
    showChildren(list, [...groups.values()].map(({ root }) => root));
    const all = counted(catalog.voices.length, "voice");
    show("voice-count", found.length < catalog.voices.length ? `${found.length} of ${all}` : all);
    const whyNone = catalog.isListed ? "No voice matches." : "Not listed yet.";
    show("voices-note", found.length ? "" : whyNone);
    roving.update(chosenRow());
    if (hadFocus && !list.contains(document.activeElement)) byId("search").focus();
  }

  function renderMarks() {
    const { voice: chosen, isMix } = settings();
    for (const [key, row] of rows) {
      markRow(row, {
        isChosen: !isMix && key === keyOf(chosen ?? {}),
        isMixed: draft.isMixed(row.voice),
        canMix: draft.canMix(row.voice),
        isHeard: isHeard(row.voice),
      });
    }
  }

  byId("filters").addEventListener("input", () => {
    renderList();
    list.scrollTop = 0;
  });
  byId("search").addEventListener("keydown", (event) => {
    if (event.isComposing || event.ctrlKey || event.metaKey) return;
    if (event.key !== "ArrowDown" && event.key !== "Enter") return;
    event.preventDefault();
    roving.focus();
  });
  watch([catalog], renderCatalog);
  watch([draft, sampler], renderMarks);
  watch([notices], () => {
    show("voice-error", [sampler, clones].map((place) => notices.text(place)).join("\n").trim());
  });
}

const filters = () => ({
  query: byId("search").value,
  model: byId("model-filter").value,
  language: byId("language-filter").value,
});

const filteredLanguage = (voice) =>
  voice.languages.find((tag) => baseOf(tag) === filters().language);

function groupOf({ title, model }) {
  const group = fromTemplate("voice-group");
  show(group.title, title);
  show(group.model, model);
  group.rows.ariaLabel = `${title}, ${model}`;
  return group;
}

/** Unlike scrollIntoView, this leaves the page itself where it is. */
function centre(list, row) {
  if (row) list.scrollTop = row.offsetTop - (list.clientHeight - row.offsetHeight) / 2;
}
