// Single keys, as the list under "Keys" gives them.

function isOnScreen(target) {
  const { top, bottom } = target.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

// The call, step or run that has the focus, unless the reader has scrolled away from it.
function focusedStop() {
  const stop = document.activeElement.closest("[data-stop]");
  return stop && isOnScreen(stop) ? stop : null;
}

function stopsInView() {
  return [...main.querySelectorAll("[data-stop]")].filter((stop) => !stop.closest("[hidden]"));
}

function firstOnScreen(stops) {
  // Asking for a place lays out its batch, so ask as few as possible.
  let [low, high] = [0, stops.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (stops[middle].getBoundingClientRect().bottom > 0) high = middle;
    else low = middle + 1;
  }
  return low;
}

function move(direction, selector) {
  const stops = stopsInView();
  const focused = focusedStop();
  let index = focused ? stops.indexOf(focused) + direction : firstOnScreen(stops) + Math.min(direction, 0);
  while (stops[index] && !stops[index].matches(selector)) index += direction;
  if (stops[index]) reveal(stops[index]);
}

function toggleFolds() {
  const folds = [...(focusedStop()?.querySelectorAll("details") ?? [])];
  const open = folds.some((fold) => !fold.open);
  for (const fold of folds) fold.open = open;
}

const KEYS = {
  j: () => move(1, "*"),
  k: () => move(-1, "*"),
  f: () => move(1, "[data-marked]"),
  F: () => move(-1, "[data-marked]"),
  n: () => showMatch(1),
  N: () => showMatch(-1),
  o: toggleFolds,
  r: () => focusedStop()?.querySelector("[data-raw]")?.click(),
  d: () => main.querySelector("[data-divergence]")?.click(),
  u: () => byId("up").hidden || byId("up").click(),
  "/": () => (byId("search").focus(), byId("search").select()),
  "?": () => byId("keys").togglePopover(),
};

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input")) return;
  if (!Object.hasOwn(KEYS, event.key)) return;
  event.preventDefault();
  KEYS[event.key]();
});
