// Turns the draft into a request, and compares requests. Every function is pure.

const RANDOM_SEED = -1;
const FIELD_NAMES = {
  input: "text",
  model: "voice",
  voice: "voice",
  language: "language",
  instructions: "instructions",
  speed: "speed",
  loudness: "loudness",
};

/**
 * What Speak would use now: the `request`, its first `voice` and that one's `model`, and the names
 * of the chosen voices that are `missing` from the server. The default voice replaces those.
 */
export function settingsOf(values, catalog) {
  const wanted = values.usesMix ? values.mix : [values.voice].filter(Boolean);
  const isMissing = (voice) => catalog.isListed && !catalog.find(voice);
  const parts = wanted.filter((voice) => !isMissing(voice));
  const voice = parts.length ? (catalog.find(parts[0]) ?? parts[0]) : catalog.defaultVoice;
  const model = catalog.modelOf(voice);
  const isMix = parts.length > 1;
  const languages = voice?.language === null ? voice.languages : [];
  const takesInstructions = Boolean(model?.parameters.includes("instructions"));
  const request = {
    input: values.text,
    model: voice?.model,
    voice: isMix ? parts.map(({ id, weight }) => `${id}(${weight})`).join("+") : voice?.id,
    language: languages.includes(values.language) ? values.language : undefined,
    instructions: (takesInstructions && values.instructions) || undefined,
    speed: Number(values.speed),
    loudness: values.loudness ? Number(values.loudness) : undefined,
    seed: values.seed ? Number(values.seed) : undefined,
  };
  const missing = wanted.filter(isMissing).map(({ id }) => id);
  // A voice can be cloned again, or its model replaced, under the same name.
  const edition = `${model?.fingerprint} ${voice?.created_at}`;
  return { request, voice, model, isMix, languages, takesInstructions, missing, edition };
}

/** The names of the settings that differ from those of a synthesis. */
export function changesSince(synthesis, { request, edition }) {
  const before = synthesis.settings;
  const names = Object.keys(FIELD_NAMES)
    .filter((field) => request[field] !== before.request[field])
    .map((field) => FIELD_NAMES[field]);
  if (edition !== before.edition) names.push("voice");
  if (![before.request.seed, synthesis.seed].includes(request.seed)) names.push("seed");
  return [...new Set(names)];
}

/** The request for a whole file. It has the seed that was heard, if the settings are the same. */
export function fileRequest(settings, synthesis, format) {
  const isHeard = synthesis && !changesSince(synthesis, settings).length;
  const seed = (isHeard ? synthesis.seed : null) ?? settings.request.seed;
  return { ...settings.request, seed, response_format: format, stream: false };
}

export const isRandom = (request) => request.seed === RANDOM_SEED;

/** The settings for a greeting in a voice, in `language` if the voice has none of its own. */
export function sampleSettings(voice, model, language) {
  const tag = voice.language ?? language;
  // A language that is not served has no greeting, and the server's refusal says what to install.
  const input = model.sample_texts[tag] ?? voice.name;
  const request = { input, model: voice.model, voice: voice.id };
  return { voice, request: voice.language ? request : { ...request, language } };
}
