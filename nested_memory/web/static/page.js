// Every page works without this file. It adds the theme switch, a few keys, "select all" and
// live updates.

const root = document.documentElement;
const POLL_MS = 1000;

if (localStorage.theme) root.dataset.theme = localStorage.theme;

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  localStorage.theme = root.dataset.theme = next;
}

function closeMenu() {
  const menu = document.querySelector(".projects[open]");
  menu?.removeAttribute("open");
  return menu;
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const cancel = document.getElementById("cancel-edit");
  if (cancel) return event.key === "Escape" && cancel.click(); // No key may answer past an open form.
  if (event.target.closest("input:not([type=checkbox]), textarea, select")) return;
  if (event.key === "Escape") {
    closeMenu()?.querySelector("summary").focus();
  } else if (event.key === "/") {
    event.preventDefault();
    document.getElementById("query")?.select();
  } else if (event.key === "x") {
    event.target.closest("li")?.querySelector("[name=id]")?.click();
  } else if (/^[aefru]$/.test(event.key) && !event.repeat) {
    // In the review queue, a key answers the item in focus, or else the first.
    const item = event.target.closest(".item") ?? document.querySelector(".item");
    const control = (event.key === "u" ? document : item)?.querySelector(`[aria-keyshortcuts="${event.key}"]`);
    if (control) event.preventDefault();
    control?.click();
  } else if (event.key === "j" || event.key === "k") {
    const items = [...document.querySelectorAll("[data-item]")];
    const here = items.indexOf(event.target.closest("li")?.querySelector("[data-item]") ?? event.target);
    items[Math.max(0, here + (event.key === "j" ? 1 : -1))]?.focus();
  }
}

// Forgetting rewrites the database, which leaves time for a second click.
function onSubmit(event) {
  const form = event.target;
  if (form.ariaBusy) event.preventDefault();
  else if (form.method === "post") form.ariaBusy = "true";
}

// Replace the region with the same one from a fresh copy of the page, and keep the keyboard's place.
async function follow(region) {
  const lost = document.getElementById("lost");
  while (region.hasAttribute("data-live")) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    if (document.hidden) continue;
    const fresh = await fetchRegion(region.id);
    lost.hidden = Boolean(fresh);
    if (!fresh || fresh.isEqualNode(region)) continue;
    const focused = region.contains(document.activeElement) && document.activeElement.id;
    region.replaceWith(fresh);
    region = fresh;
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  }
}

async function fetchRegion(id) {
  try {
    const text = await (await fetch(location.href)).text();
    return new DOMParser().parseFromString(text, "text/html").getElementById(id);
  } catch {
    return null;
  }
}

function watchSelection(form) {
  if (!form) return sessionStorage.removeItem("ticks");
  const all = document.getElementById("select-all");
  const boxes = [...form.querySelectorAll("[name=id]")];
  // The ticks of this list's other pages come along, unseen.
  const query = new URLSearchParams(location.search);
  const list = JSON.stringify(["q", "layer", "tags", "history", "project"].map((name) => query.get(name) ?? ""));
  const earlier = JSON.parse(sessionStorage.ticks ?? "{}");
  for (const id of earlier.list === list ? earlier.ids : []) {
    const unseen = { type: "checkbox", name: "id", value: id, hidden: true };
    const box = boxes.find((each) => each.value === id) ?? form.appendChild(Object.assign(document.createElement("input"), unseen));
    box.checked = true;
  }
  const count = (event) => {
    if (event.target === all) boxes.forEach((box) => (box.checked = all.checked));
    const ids = new FormData(form).getAll("id");
    all.checked = boxes.every((box) => box.checked);
    sessionStorage.ticks = JSON.stringify({ list, ids });
    document.getElementById("selected").textContent = `${ids.length} selected`;
  };
  all.parentElement.hidden = false;
  form.addEventListener("change", count);
  addEventListener("pageshow", count);
}

// Scroll the lineage graph, and not the window, to the memory that it is about.
function centre(focus) {
  if (!focus) return;
  const graph = focus.closest(".graph");
  const [box, frame] = [focus, graph].map((each) => each.getBoundingClientRect());
  graph.scrollBy(
    box.left - frame.left - (frame.width - box.width) / 2,
    box.top - frame.top - (frame.height - box.height) / 2,
  );
}

addEventListener("keydown", onKey);
addEventListener("click", (event) => event.target.closest(".projects") || closeMenu());
addEventListener("submit", onSubmit);
addEventListener("pageshow", () => [...document.forms].forEach((form) => (form.ariaBusy = null)));
addEventListener("DOMContentLoaded", () => {
  const button = document.getElementById("theme");
  button.hidden = false;
  button.addEventListener("click", switchTheme);
  document.querySelectorAll("[data-live]").forEach(follow);
  const text = document.querySelector("textarea[autofocus]");
  text?.setSelectionRange(text.value.length, text.value.length);
  watchSelection(document.querySelector(".selection"));

  // A reload must not send a form again, so it goes to this link instead.
  const next = document.querySelector("[data-on-reload]");
  if (next) history.replaceState(null, "", next.href);
});
addEventListener("load", () => centre(document.querySelector(".graph .focus")));
