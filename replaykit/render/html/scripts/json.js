// JSON as it was sent. JSON.parse would round large integers and move keys that look like numbers.

// A number, true, false, null or NaN, kept as written.
class Literal {
  constructor(text) {
    this.text = text;
  }
}

// Objects become Maps. The text must be sound JSON.
function parseJson(text) {
  const token = /[\s,:]*([[\]{}"]|[^\s,:\]}]+)/y;
  const quoteOrEscape = /"|\\./g;
  const CLOSE = Symbol();

  function string() {
    const start = (quoteOrEscape.lastIndex = token.lastIndex) - 1;
    while (quoteOrEscape.exec(text)[0] !== '"');
    token.lastIndex = quoteOrEscape.lastIndex;
    return JSON.parse(text.slice(start, token.lastIndex));
  }

  function value() {
    const found = token.exec(text)[1];
    if (found === '"') return string();
    if (found === "]" || found === "}") return CLOSE;
    if (found !== "[" && found !== "{") return new Literal(found);
    const members = found === "[" ? [] : new Map();
    for (let item = value(); item !== CLOSE; item = value()) {
      if (found === "[") members.push(item);
      else members.set(item, value());
    }
    return members;
  }

  return value();
}

function formatJson(value, margin = "") {
  if (value instanceof Literal) return value.text;
  if (typeof value === "string") return JSON.stringify(value);
  const inner = `${margin}  `;
  const [open, close] = Array.isArray(value) ? "[]" : "{}";
  const lines = Array.isArray(value)
    ? value.map((item) => formatJson(item, inner))
    : [...value].map(([key, item]) => `${JSON.stringify(key)}: ${formatJson(item, inner)}`);
  return lines.length ? `${open}\n${inner}${lines.join(`,\n${inner}`)}\n${margin}${close}` : open + close;
}
