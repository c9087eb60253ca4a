// Every call to the server, and the key that goes with it.

// Relative to this file, so that a proxy may put the server under any prefix.
const ROOT = new URL("../..", import.meta.url);
const POLL_TIMEOUT_MS = 10_000;
const KINDS = {
  401: "unauthorized",
  429: "limited",
  502: "unavailable",
  503: "unavailable",
  504: "unavailable",
};

/** A failed call. Its `kind` is "unreachable", one of KINDS, or "refused" for any other status. */
export class ApiError extends Error {
  constructor(message, kind, retryAfterMs = 0) {
    super(message);
    this.kind = kind;
    this.retryAfterMs = retryAfterMs;
  }
}

let key = "";

export const url = (path) => new URL(path, ROOT).href;
export const setKey = (value) => (key = value);
export const unreachable = () => new ApiError("the server cannot be reached", "unreachable");

export const speech = (request, signal) =>
  call("v1/audio/speech", {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(request),
    signal,
  });

export async function speechFile(request, signal) {
  const response = await speech(request, signal);
  return { seed: seedOf(response), blob: await received(response.blob()) };
}

export const seedOf = (response) => Number(response.headers.get("X-Seed"));

export const models = async () => (await json("v1/models", briefly())).data;
export const voices = (model = "") =>
  json(`v1/voices?${new URLSearchParams({ model })}`, briefly());

export const cloneVoice = ({ name, transcript, sample }) =>
  json(`v1/voices?${new URLSearchParams({ name, transcript })}`, {
    method: "POST",
    headers: { "Content-Type": "application/octet-stream" },
    body: sample.blob,
  });

export const deleteVoice = (name) =>
  json(`v1/voices/${encodeURIComponent(name)}`, { method: "DELETE" });

/** The report, which a 503 carries too, or null when the server itself does not answer. */
export async function health(withKey = key) {
  try {
    const report = await (await send("health", briefly(), withKey)).json();
    return typeof report.status === "string" ? report : null;
  } catch {
    return null;
  }
}

const briefly = () => ({ signal: AbortSignal.timeout(POLL_TIMEOUT_MS) });
const json = async (path, options) => received((await call(path, options)).json());
const received = (pending) => pending.catch(() => Promise.reject(unreachable()));

async function call(path, options) {
  const response = await send(path, options, key);
  if (response.ok) return response;
  const body = await response.json().catch(() => null); // a proxy's error is not JSON
  const message = body?.error?.message ?? `the server answered ${response.status}`;
  const retryAfterMs = 1000 * (Number(response.headers.get("Retry-After")) || 0);
  throw new ApiError(message, KINDS[response.status] ?? "refused", retryAfterMs);
}

function send(path, { headers = {}, ...options }, withKey) {
  // X-API-Key leaves Authorization to a proxy's own login. A header holds bytes, hence UTF-8.
  if (withKey) headers["X-API-Key"] = String.fromCharCode(...new TextEncoder().encode(withKey));
  return received(fetch(url(path), { cache: "no-store", headers, ...options }));
}
