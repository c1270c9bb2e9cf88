// One view is in the document at a time. #ID is a place in the first, #/NAME/ID one in a packed view.

const views = new Map([["", { root: main.firstElementChild }]]);
const homeTitle = document.title;
let shownView = "";

const packedView = (name) => document.querySelector(`script[data-view="${CSS.escape(name)}"]`);

async function unpackView(name) {
  const { content } = element("template", { innerHTML: await inflate(packedView(name).textContent) });
  for (const link of content.querySelectorAll('a[href^="#"]:not([href^="#/"])')) {
    link.setAttribute("href", `#/${name}/${link.getAttribute("href").slice(1)}`);
  }
  return content.firstElementChild;
}

function goTo(id) {
  const hash = shownView ? `#/${shownView}/${id}` : `#${id}`;
  if (location.hash === hash) route();
  else location.hash = hash;
}

function switchTo(name) {
  Object.assign(views.get(shownView), { top: scrollY, focused: document.activeElement });
  const { root, top = 0, focused } = views.get((shownView = name));
  main.replaceChildren(root);
  document.title = name ? `${root.querySelector("h1").textContent} · replaykit` : homeTitle;
  byId("up").hidden = !name;
  scrollTo(0, top);
  (root.contains(focused) ? focused : main).focus({ preventScroll: true });
  search();
}

async function route() {
  const { hash } = location;
  const [, wanted = "", id] = /^#?(?:\/([^/]*)\/?)?(.*)/.exec(hash);
  const name = packedView(wanted) ? wanted : "";
  if (!views.has(name)) views.set(name, { root: await unpackView(name) });
  if (hash !== location.hash) return;
  if (name !== shownView) switchTo(name);
  const target = id && byId(id);
  if (target) reveal(target);
}

// The browser's own jump would come before the view is in place, and would not repeat.
on("click", 'a[href^="#"]', (link, event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (link.href !== location.href) history.pushState(null, "", link.href);
  route();
});
addEventListener("hashchange", route);
route();
