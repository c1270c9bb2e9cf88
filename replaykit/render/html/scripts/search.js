// Search. A view with a table of runs is filtered by what they hold; in any other, matches are marked.

const MOST_MARKED = 400; // matches on either side of the current one
let matches = [];
let currentMatch = -1;
let searchedFor = "";
let searchTimer;

async function search() {
  clearTimeout(searchTimer);
  const query = (searchedFor = byId("search").value);
  const pattern = new RegExp(query.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"), "giu");
  const table = main.querySelector("table.links");
  matches = query && !table ? [...findMatches(pattern)] : [];
  currentMatch = -1;
  markMatches();
  if (table) await filterRows(table, query, pattern);
}

function* findMatches(pattern) {
  const texts = document.createTreeWalker(main, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const node = texts.currentNode;
    if (node.data.search(pattern) < 0 || node.parentElement.closest(".preview, .chart")) continue;
    for (const { index, 0: found } of node.data.matchAll(pattern)) {
      yield { startContainer: node, endContainer: node, startOffset: index, endOffset: index + found.length };
    }
  }
}

function markMatches() {
  const mark = (name, some) => CSS.highlights?.set(name, new Highlight(...some.map((match) => new StaticRange(match))));
  mark("match", matches.slice(Math.max(currentMatch - MOST_MARKED, 0), currentMatch + MOST_MARKED));
  mark("current-match", matches.slice(currentMatch, currentMatch + 1));
  const total = matches.length.toLocaleString("en");
  const said = currentMatch < 0 ? `${total} found` : `${(currentMatch + 1).toLocaleString("en")} of ${total}`;
  byId("matches").value = searchedFor ? said : "";
  byId("previous-match").hidden = byId("next-match").hidden = !matches.length;
}

function showMatch(direction) {
  if (!matches.length) return;
  currentMatch = currentMatch < 0 ? 0 : (currentMatch + direction + matches.length) % matches.length;
  const { startContainer: node, startOffset, endOffset } = matches[currentMatch];
  const range = new Range();
  range.setStart(node, startOffset);
  range.setEnd(node, endOffset);
  unfoldAround(node.parentElement);
  node.parentElement.scrollIntoView({ block: "center" });
  const box = node.parentElement.closest("pre");
  box?.scrollBy(0, range.getBoundingClientRect().top - box.getBoundingClientRect().top - box.clientHeight / 2);
  scrollBy(0, range.getBoundingClientRect().top - innerHeight / 2);
  if (!document.activeElement.closest(".search")) focusMatch();
  markMatches();
}

function focusMatch() {
  const stop = matches[currentMatch]?.startContainer.parentElement.closest("[data-stop]");
  (stop ?? main).focus({ preventScroll: true });
}

const textsOfViews = new Map();

async function textBehind(row) {
  const name = row.querySelector("a")?.hash.slice(2);
  if (name && !textsOfViews.has(name)) textsOfViews.set(name, (await unpackView(name)).textContent);
  return textsOfViews.get(name) ?? "";
}

async function filterRows(table, query, pattern) {
  const rows = [...table.tBodies[0].rows];
  const holds = (text) => text.search(pattern) >= 0;
  if (query) byId("matches").value = "searching…";
  for (const row of rows) {
    const wanted = [...row.cells].some((cell) => holds(cell.textContent)) || holds(await textBehind(row));
    if (query !== searchedFor || !table.isConnected) return;
    row.hidden = !wanted;
  }
  if (query) byId("matches").value = `${rows.filter((row) => !row.hidden).length} of ${rows.length}`;
}

on("input", "#search", () => {
  clearTimeout(searchTimer);
  searchTimer = setTimeout(async () => {
    await search();
    showFirstMatch();
  }, 150);
});

function showFirstMatch() {
  if (searchedFor) main.querySelector("table.links")?.closest("section").scrollIntoView();
  showMatch(1);
}

on("keydown", "#search", async (input, event) => {
  if (event.key === "Escape") {
    event.preventDefault(); // which would clear the box, and with it the matches that n visits
    focusMatch();
  } else if (event.key === "Enter" && input.value !== searchedFor) {
    await search();
    showFirstMatch();
  } else if (event.key === "Enter") {
    showMatch(event.shiftKey ? -1 : 1);
  }
});
on("click", "#next-match", () => showMatch(1));
on("click", "#previous-match", () => showMatch(-1));
