// Filters voices, and groups them by model and language.

const NAMES = new Intl.DisplayNames("en", { type: "language", languageDisplay: "standard" });
const names = new Map();

export const baseOf = (tag) => tag.split("-")[0];
export const languagesOf = (voice) => (voice.language ? [voice.language] : voice.languages);

export function languageName(tag) {
  if (!names.has(tag)) {
    try {
      names.set(tag, NAMES.of(tag));
    } catch {
      names.set(tag, tag); // a local model may give a tag that is not BCP 47
    }
  }
  return names.get(tag);
}

/** Each language that some voice speaks, without its region, as [tag, name] in order of name. */
export function spokenLanguages(voices) {
  const tags = new Set(voices.flatMap(languagesOf).map(baseOf));
  return [...tags].map((tag) => [tag, languageName(tag)]).sort((a, b) => a[1].localeCompare(b[1]));
}

/** The voices of `model` and `language`, if given, whose description has each word of `query`. */
export function matching(voices, { query, model, language }) {
  const words = folded(query).split(/\s+/);
  return voices.filter((voice) => {
    const tags = languagesOf(voice);
    if (model && voice.model !== model) return false;
    if (language && !tags.map(baseOf).includes(language)) return false;
    const about = [voice.name, voice.model, ...tags, ...tags.map(languageName)];
    const description = folded([...about, voice.custom ? "cloned" : ""].join(" "));
    return words.every((word) => description.includes(word));
  });
}

/** Groups of { title, model, voices }, in the order of their first voices. */
export function grouped(voices) {
  const groups = new Map();
  for (const voice of voices) {
    const title = voice.custom ? "Cloned voices" : languageTitle(voice);
    const key = `${title}\n${voice.model}`;
    if (!groups.has(key)) groups.set(key, { key, title, model: voice.model, voices: [] });
    groups.get(key).voices.push(voice);
  }
  return [...groups.values()];
}

export const languageTitle = ({ language, languages }) =>
  language ? languageName(language) : `${languages.length} languages`;

const folded = (text) => text.normalize("NFKD").replace(/\p{Diacritic}/gu, "").toLowerCase();
