// Reads the transcript format: packed requests and streamed responses (docs/format.md).

// Returns a function from a call's number to its line, which is parsed when first asked for.
function readTranscript(text) {
  const calls = new Map();
  for (const line of text.split("\n")) {
    const seq = /^\{"type":"call",.*?"seq":(\d+)/s.exec(line)?.[1];
    if (seq) calls.set(Number(seq), line);
  }
  return (seq) => {
    if (typeof calls.get(seq) === "string") calls.set(seq, parseJson(calls.get(seq)));
    return calls.get(seq);
  };
}

const numberOf = (literal) => Number(literal.text);
const only = (value, key) => (value instanceof Map && value.size === 1 ? value.get(key) : undefined);

// The format counts code points, where JavaScript counts UTF-16 units.
function codePoints(text) {
  if (!/[\ud800-\udfff]/.test(text)) return text;
  const points = Array.from(text);
  return { slice: (start, end) => points.slice(start, end).join("") };
}

function unpack(packed, base) {
  if (Array.isArray(packed)) return unpackArray(packed, Array.isArray(base) ? base : []);
  if (!(packed instanceof Map)) return packed;
  if (only(packed, "$same")) return base;
  if (only(packed, "$json")) return parseJson(packed.get("$json"));
  if (only(packed, "$text")) return unpackText(packed.get("$text"), codePoints(base));
  const members = new Map();
  for (const [written, item] of packed) {
    const key = /^\$\$+(copy|text|same|json)$/.test(written) ? written.slice(1) : written;
    members.set(key, unpack(item, base instanceof Map ? base.get(key) : undefined));
  }
  return members;
}

function unpackArray(packed, base) {
  let items = [];
  for (const item of packed) {
    const span = only(item, "$copy");
    if (span) items = items.concat(base.slice(...span.map(numberOf)));
    else items.push(unpack(item, base[items.length]));
  }
  return items;
}

function unpackText(pieces, base) {
  const text = (piece) => {
    const span = only(piece, "$copy");
    return span ? base.slice(...span.map(numberOf)) : unpack(piece);
  };
  return pieces.map(text).join("");
}

function plainBody(message) {
  if (!message.has("base64")) return message.get("text") ?? "";
  return `(binary, in base64)\n${message.get("base64")}`;
}

function requestBody(transcript, seq) {
  const chain = [transcript(seq).get("request")];
  if (!chain[0].has("json")) return plainBody(chain[0]);
  while (chain.at(-1).has("base")) chain.push(transcript(numberOf(chain.at(-1).get("base"))).get("request"));
  return formatJson(chain.reduceRight((base, request) => unpack(request.get("json"), base), undefined));
}

function responseBody(response) {
  if (!response.has("events")) return plainBody(response);
  let event = "";
  const rebuilt = response.get("events").map(([, head, text, tail]) => {
    const before = codePoints(event);
    event = before.slice(0, numberOf(head)) + text + (numberOf(tail) ? before.slice(-numberOf(tail)) : "");
    return event;
  });
  return rebuilt.join("");
}
