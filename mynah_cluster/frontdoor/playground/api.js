// Every call to the server, and the key that goes with it.

// Relative to this file, so that a proxy may put the server under any prefix.
const ROOT = new URL("..", import.meta.url);
const KEY_ITEM = `mynah-key ${ROOT}`;
const HEALTH_TIMEOUT_MS = 10_000;

/** Fires "unauthorized" for every 401. */
export const events = new EventTarget();

let key = withStorage((storage) => storage.getItem(KEY_ITEM)) ?? "";

export const url = (path) => new URL(path, ROOT).href;
export const hasKey = () => key !== "";

export function setKey(value) {
  key = value;
  withStorage((storage) => storage.setItem(KEY_ITEM, value));
}

export const speech = (request, signal) =>
  call("v1/audio/speech", {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(request),
    signal,
  });

export const models = async () => (await json("v1/models")).data;
export const voices = () => json("v1/voices");

export const cloneVoice = (name, sample, transcript) =>
  json(`v1/voices?${new URLSearchParams({ name, transcript })}`, {
    method: "POST",
    headers: { "Content-Type": "application/octet-stream" },
    body: sample,
  });

export const deleteVoice = (name) =>
  json(`v1/voices/${encodeURIComponent(name)}`, { method: "DELETE" });

/** The report, which a 503 carries too, or null when the server itself does not answer. */
export async function health() {
  try {
    const response = await send("health", { signal: AbortSignal.timeout(HEALTH_TIMEOUT_MS) });
    const report = await response.json();
    return typeof report.status === "string" ? report : null;
  } catch {
    return null;
  }
}

async function json(path, options) {
  return (await call(path, options)).json();
}

async function call(path, options) {
  const response = await send(path, options);
  if (response.ok) return response;
  if (response.status === 401) events.dispatchEvent(new Event("unauthorized"));
  const body = await response.json().catch(() => null); // a proxy's error is not JSON
  const message = body?.error?.message ?? `the server answered ${response.status}`;
  throw Object.assign(new Error(message), { status: response.status });
}

async function send(path, { headers = {}, ...options } = {}) {
  // X-API-Key leaves Authorization to a proxy's own login. A header holds bytes, hence UTF-8.
  if (key) headers["X-API-Key"] = String.fromCharCode(...new TextEncoder().encode(key));
  try {
    return await fetch(url(path), { cache: "no-store", headers, ...options });
  } catch (cause) {
    throw new Error("the server cannot be reached", { cause });
  }
}

/** A browser that blocks cookies throws here, and the key then lasts until a reload. */
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}
