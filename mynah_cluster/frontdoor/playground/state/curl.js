// Writes a request as a line for a POSIX shell.

// Linux refuses an argument over 128 KiB, and a character takes up to three bytes.
const LONGEST_ARGUMENT = 40_000;
// JSON leaves these as they are, but a terminal acts on them or hides them.
const INVISIBLE = /[\u007f-\u009f\u2028-\u202e\u2066-\u2069]/g;

export function curlLine(url, request, needsKey) {
  const json = JSON.stringify(request, null, 1).replace(/\n ?/g, " "); // one line, spaced to wrap
  const body = quoted(json.replace(INVISIBLE, escaped));
  const isPiped = body.length > LONGEST_ARGUMENT; // printf is built in, so it has no such limit
  const lines = [
    ...(isPiped ? [`printf %s ${body} |`] : []),
    `curl --fail ${quoted(url)}`,
    ...(needsKey ? ['-H "Authorization: Bearer $MYNAH_API_KEY"'] : []),
    "-H 'Content-Type: application/json'",
    `-d ${isPiped ? "@-" : body}`,
    `-o speech.${request.response_format}`,
  ];
  return lines.join(" \\\n  ");
}

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
const escaped = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
