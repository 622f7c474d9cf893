// Turns keys and clicks into calls.
"use strict";

const POLL_MILLISECONDS = 2000;
const UNREACHABLE = "The review has stopped. Run coquina review again, and open its new link.";
const state = { position: 0, item: null, progress: null, ticked: new Set(), active: -1, query: "", failure: "" };
let queue = Promise.resolve();

// One after another, so that quick typing acts on the rows in the order typed.
function enqueue(action) {
  queue = queue.then(action).catch((error) => {
    state.failure = error.message;
    drawProgress(state.progress, state.failure);
  });
}

async function call(name, body = {}) {
  const request = { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(`/api/${name}${location.search}`, request).catch(() => {
    throw new Error(UNREACHABLE);
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

const plain = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").replace(/[_-]/g, " ").toLowerCase().trim();

function offered() {
  const { item, ticked } = state, query = plain(state.query);
  if (!query) return [...new Set([...item.suggested, ...ticked])];
  const words = query.split(/\s+/), hasAll = (text) => words.every((word) => text.includes(word));
  const closeness = ([label, description]) => {
    const name = plain(label);
    return [name === query, name.startsWith(query), hasAll(name), hasAll(`${name} ${plain(description)}`)].indexOf(true);
  };
  return item.labels.map((label) => [closeness(label), label[0]])
    .filter(([rank]) => rank >= 0).sort((a, b) => a[0] - b[0]).map(([, name]) => name);
}

function redrawChoices() {
  if (state.item) drawChoices(state.item, offered(), { ...state, searching: Boolean(plain(state.query)) });
}

function search(query) {
  const hasOwnLabel = state.item && !state.item.multi && state.ticked.size > 0;
  Object.assign(state, { query, active: plain(query) || hasOwnLabel ? 0 : -1 });
  redrawChoices();
}

function show(view) {
  Object.assign(state, view, { ticked: new Set(view.item?.current), failure: "" });
  // Enter must not press a button that was focused for the row before.
  if (document.activeElement.matches(".choice")) document.activeElement.blur();
  drawProgress(state.progress, "");
  drawItem(state.item);
  search("");
}

async function change(name, body) {
  show(await call(name, body).catch((error) => {
    throw new Error(`Not saved. ${error.message}`);
  }));
}

async function decide(labels) {
  const { row } = state.item;
  await change("decide", { position: state.position, labels });
  $("last").textContent = `Row ${figure(row)}: ${labels.join("; ") || "no label"}`;
}

async function choose(label) {
  if (label === undefined) return;
  if (!state.item.multi) return decide([label]);
  if (!state.ticked.delete(label)) state.ticked.add(label);
  search("");
}

const chooseAt = (index) => state.item && choose(offered()[index]);
const go = async (name, position) => show(await call(name, { position }));

function accept() {
  if (!state.item) return go("next", 0);
  if (!state.item.multi) return chooseAt(state.active);
  // A failed row has no answer to accept, so it needs a tick.
  if (state.ticked.size || state.item.status !== "failed") return decide([...state.ticked]);
}

function move(step) {
  const count = state.item ? offered().length : 0;
  state.active = Math.max(0, Math.min(count - 1, state.active + step));
  redrawChoices();
}

async function undo() {
  if (!state.progress?.can_undo) return;
  await change("undo");
  $("last").textContent = `Row ${figure(state.item.row)}: undone`;
}

const skip = () => go("view", state.position + 1);
const back = () => go("view", state.position - 1);
const ARROWS = { ArrowDown: () => move(1), ArrowUp: () => move(-1) };
const KEYS = {
  ...ARROWS, Enter: accept, " ": () => state.item?.multi && chooseAt(state.active),
  s: skip, ArrowRight: skip, b: back, ArrowLeft: back, u: undo,
  ...Object.fromEntries([1, 2, 3, 4, 5, 6, 7, 8, 9].map((digit) => [digit, () => chooseAt(digit - 1)])),
};

function leaveSearch(action) {
  $("search").value = "";
  $("search").blur();
  enqueue(action);
}

function press(key) {
  if (key === "/") $("search").focus();
  else if (KEYS[key]) leaveSearch(KEYS[key]);
  else return false;
  return true;
}

function pressInSearch(key) {
  if (key === "Escape") leaveSearch(() => search(""));
  else if (key === "Enter") leaveSearch(() => (state.query && offered().length ? chooseAt(state.active) : search("")));
  else if (ARROWS[key]) enqueue(ARROWS[key]);
  else return false;
  return true;
}

document.addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (target.matches("button") && (key === "Enter" || key === " ")) return;
  if (target === $("text") && (ARROWS[key] || key === " ")) return;
  // A key held down must not decide rows that nobody has read.
  if (event.repeat && !ARROWS[key] && target !== $("search")) return;
  const handled = target === $("search") ? pressInSearch(key) : press(key.length === 1 ? key.toLowerCase() : key);
  if (handled) event.preventDefault();
});

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  // The second half of a double click would land on the next row.
  if (!button || (event.detail > 1 && !state.item?.multi)) return;
  if (event.detail) button.blur();
  if (button.dataset.key) press(button.dataset.key);
  else leaveSearch(() => choose(button.dataset.label));
});

$("search").addEventListener("input", ({ target: { value } }) => enqueue(() => search(value)));

setInterval(() => enqueue(async () => {
  state.progress = await call("progress").catch((error) => ({ ...state.progress, problem: error.message }));
  drawProgress(state.progress, state.failure);
}), POLL_MILLISECONDS);

enqueue(() => go("next", 0));
