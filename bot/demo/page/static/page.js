// All HTML comes from the server, escaped there. This script only swaps it in and posts clicks.
const $ = (id) => document.getElementById(id);
const SIDE_PANELS = ["pull", "receipts", "home"];
const narrow = matchMedia("(max-width: 999px)");
const shown = new WeakMap();
const composer = $("composer");

let thread = "";
let version = "";
let latestRefresh = 0;
let problemTimer;
let cardWatcher;
let sending = Promise.resolve();

function address(path, extra = {}) {
  const url = new URL(path, location.origin);
  for (const [name, value] of Object.entries({ thread, user: $("user").value, ...extra })) {
    url.searchParams.set(name, value);
  }
  return url;
}

function complain(text) {
  $("problem").textContent = text;
  clearTimeout(problemTimer);
  problemTimer = setTimeout(() => ($("problem").textContent = ""), 6000);
}

// Pieces that have not changed are left alone, so that focus and selection survive.
function patch(region, pieces) {
  const old = new Map([...region.children].map((child) => [child.dataset.key, child]));
  pieces.forEach(([key, html], index) => {
    const piece = old.get(key) ?? document.createElement("div");
    old.delete(key);
    piece.dataset.key = key;
    if (shown.get(piece) !== html) piece.innerHTML = html;
    shown.set(piece, html);
    if (region.children[index] !== piece) region.insertBefore(piece, region.children[index] ?? null);
  });
  old.forEach((piece) => piece.remove());
}

async function refresh() {
  const mine = ++latestRefresh;
  const response = await fetch(address("/state", { version }));
  if (!response.ok) return complain(await response.text());
  const state = await response.json();
  if (state.session !== document.body.dataset.session) return startOver();
  if (state.home_is_stale && $("home").checkVisibility()) fetch(address("/home"), { method: "POST" });
  if (mine !== latestRefresh || state.version === version) return;
  version = state.version;
  const log = $("messages");
  const following = log.scrollHeight - log.scrollTop - log.clientHeight < 80;
  for (const [id, pieces] of Object.entries(state.regions)) patch($(id), pieces);
  if (following) log.scrollTop = log.scrollHeight;
  markWaiting();
  if (!$("modal").querySelector("header")) $("modal-frame").close();
  else if (!$("modal-frame").open) $("modal-frame").showModal();
}

function cardButtons() {
  return document.querySelector(".message.waiting .actions");
}

// The tab's title counts the cards that wait, and a button leads to one that is scrolled out of sight.
function markWaiting() {
  const count = $("waiting-count").textContent;
  document.title = `${count && `(${count}) `}Sayso playground`;
  cardWatcher?.disconnect();
  cardWatcher = new IntersectionObserver((seen) => ($("to-card").hidden = seen.at(-1).isIntersecting));
  if (cardButtons()) cardWatcher.observe(cardButtons());
  else $("to-card").hidden = true;
}

function startOver() {
  sessionStorage.clear();
  location.replace("/");
}

async function poll() {
  if (!$("restarting").open) {
    await refresh().catch(() => complain("The demo is not running. Start it again with: sayso demo"));
  }
  setTimeout(poll, document.hidden ? 2000 : 400);
}

async function post(path, body) {
  const response = await fetch(address(path), { method: "POST", body }).catch(() => null);
  if (!response?.ok) {
    complain(response ? await response.text() : "That did not reach the demo.");
    return false;
  }
  const answer = await response.json();
  if (answer.thread) go(answer.thread, "thread");
  await refresh();
  return true;
}

function showPanel(panel) {
  const { dataset } = document.body;
  dataset.view = panel;
  if (SIDE_PANELS.includes(panel)) dataset.side = panel;
  for (const tab of document.querySelectorAll("[data-panel]")) {
    tab.setAttribute("aria-current", tab.dataset.panel === (narrow.matches ? dataset.view : dataset.side));
  }
  if (panel === "thread") $("messages").scrollTop = $("messages").scrollHeight;
}

function go(to, panel) {
  if (to !== thread) $("messages").replaceChildren();
  thread = to;
  version = "";
  history.replaceState(null, "", `#${new URLSearchParams({ thread, panel })}`);
  showPanel(panel);
}

function followAddress() {
  const place = new URLSearchParams(location.hash.slice(1));
  const panel = place.get("panel");
  go(place.get("thread") ?? "", ["thread", ...SIDE_PANELS].includes(panel) ? panel : "try");
}

// A second press while the first is on its way would start a second thread.
async function once(element, work) {
  if (element.ariaBusy === "true") return;
  element.ariaBusy = "true";
  await work().finally(() => (element.ariaBusy = null));
}

function listFiles() {
  $("attached").value = [...composer.elements.files.files].map((file) => file.name).join(", ");
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button?.dataset.post) once(button, () => post(button.dataset.post));
  if (button?.dataset.panel) go(thread, button.dataset.panel);
});

$("new-thread").addEventListener("click", () => {
  go("", "thread");
  composer.elements.text.focus();
});

$("modal-frame").addEventListener("cancel", () => post("/modal/close"));
$("modal").addEventListener("submit", (event) => {
  event.preventDefault();
  once($("modal"), () => post("/modal/submit", new FormData($("modal"))));
});

$("to-card").addEventListener("click", () => cardButtons()?.scrollIntoView({ block: "center" }));

$("reset").addEventListener("click", async () => {
  if (!confirm("Start over? Every thread, pull request and receipt of this demo is removed.")) return;
  $("restarting").showModal();
  await fetch(address("/reset"), { method: "POST" }).catch(() => null);
  setTimeout(() => refresh().catch(() => null).finally(() => $("restarting").close()), 1500);
});

$("user").value = sessionStorage.getItem("user") ?? $("user").value;
$("user").addEventListener("change", () => sessionStorage.setItem("user", $("user").value));
composer.elements.files.addEventListener("change", listFiles);

composer.elements.text.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  composer.requestSubmit();
});

// Messages go out in order, so one that is written while another is on its way joins that one's thread.
composer.addEventListener("submit", (event) => {
  event.preventDefault();
  const { text, files } = composer.elements;
  const [message, written] = [new FormData(composer), text.value];
  if (!written.trim() && !files.files.length) return text.focus();
  text.value = files.value = "";
  listFiles();
  sending = sending
    .then(async () => {
      if (!(await post("/send", message))) text.value = [written, text.value].filter(Boolean).join("\n");
    })
    .catch(reportError);
});

narrow.addEventListener("change", () => showPanel(document.body.dataset.view));
addEventListener("hashchange", followAddress);
followAddress();
poll();
