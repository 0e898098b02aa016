// Every page works without this file. It adds the theme switch, a few keys and live updates.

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
  if (event.target.closest("input, textarea, select")) return;
  if (event.key === "Escape") {
    closeMenu()?.querySelector("summary").focus();
  } else if (event.key === "/") {
    event.preventDefault();
    document.getElementById("query")?.select();
  } else if (event.key === "j" || event.key === "k") {
    const items = [...document.querySelectorAll("[data-item]")];
    const here = items.indexOf(document.activeElement);
    items[Math.max(0, here + (event.key === "j" ? 1 : -1))]?.focus();
  }
}

// Forgetting rewrites the database, which leaves time for a second click.
function onSubmit(event) {
  const form = event.target;
  if (form.ariaBusy) event.preventDefault();
  else if (form.method === "post") form.ariaBusy = "true";
}

// Replace the region with its twin in a fresh copy of the page, and keep the keyboard's place.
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

addEventListener("keydown", onKey);
addEventListener("click", (event) => event.target.closest(".projects") || closeMenu());
addEventListener("submit", onSubmit);
addEventListener("pageshow", () => [...document.forms].forEach((form) => (form.ariaBusy = null)));
addEventListener("DOMContentLoaded", () => {
  const button = document.getElementById("theme");
  button.hidden = false;
  button.addEventListener("click", switchTheme);
  document.querySelectorAll("[data-live]").forEach(follow);

  const focus = document.querySelector(".graph .focus");
  const graph = focus?.closest(".graph");
  if (graph) {
    const [box, frame] = [focus, graph].map((each) => each.getBoundingClientRect());
    if (box.right > frame.right) graph.scrollLeft = box.left - frame.left - 48;
  }
});
