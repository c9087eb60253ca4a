// Reads the server-sent events of a speech response. EventSource cannot POST.

const PREFIX = "data: ";

/** Yields the events that each read of `body` completes, as one array. */
export async function* eventsIn(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (;;) {
    const { value, done } = await reader.read();
    if (done) return;
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    const data = lines.filter((line) => line.startsWith(PREFIX));
    if (data.length) yield data.map((line) => JSON.parse(line.slice(PREFIX.length)));
  }
}

export function audioOf(event) {
  const text = atob(event.audio);
  return new Uint8Array(text.length).map((_, index) => text.charCodeAt(index));
}
