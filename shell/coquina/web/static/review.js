// Turns keys and clicks into calls, and their answers into what is on the page.

import { drawCard, drawGroup, fitGroup, tickedPositions } from "./card.js?token={token}";
import { $, counted, figure, named, setText } from "./elements.js?token={token}";
import * as list from "./list.js?token={token}";
import * as picker from "./picker.js?token={token}";
import { drawAccuracy, drawProgress, drawSaving } from "./progress.js?token={token}";
import { SittingEnded, askName, begin, call, leave, start } from "./sitting.js?token={token}";

const POLL_MILLISECONDS = 2000;
// Nobody reads a row faster. A key that comes sooner was meant for the row before.
const GLANCE_MILLISECONDS = 200;
const LONGEST_TRAIL = 200;

const state = {
  item: null, group: null, trail: [], progress: null, accuracy: [], isSaving: false, failure: "", outage: "",
  // Where Skip or a decision leads, while the person works down the list.
  following: null,
  // Sent with a decision, so that one which is sent again is saved once.
  showing: "",
};
const main = document.querySelector("main");
let queue = Promise.resolve(), steps = 0, answers = 0, glance = null, isPolling = false, isGrouping = false;

const tell = (text) => setText($("last"), text);
// A failed row has no answer to accept, and a conflict has two.
const canAccept = (row) => !["failed", "conflict"].includes(row.status) && (state.item.multi || row.current.length > 0);
const isReady = () => main.ariaBusy === "false";

// Steps run in order, so five clicks on Skip are five steps. Nothing can be decided meanwhile.
function step(action) {
  steps += 1;
  clearTimeout(glance);
  main.ariaBusy = "true";
  queue = queue.then(action).catch(recover).finally(() => {
    steps -= 1;
    drawSaving(state);
    if (!steps) glance = setTimeout(() => (main.ariaBusy = "false"), GLANCE_MILLISECONDS);
  });
}

async function recover(error) {
  if (error instanceof SittingEnded) await start().then(() => resume(place())).catch(() => {});
  state.failure = error.message;
}

function drawActions() {
  const { item, group } = state, labels = picker.chosen(), count = group ? tickedPositions().length : 0;
  let words = item || !state.progress ? "Accept" : "Look again";
  if (group) words = labels ? `Label ${figure(count)}: ${named(labels)}` : `Accept ${figure(count)} as labelled`;
  $("accept").lastElementChild.textContent = words;
  $("back").disabled = !state.trail.length;
  $("skip").disabled = $("similar").disabled = !item;
}

// Apart from the other figures, since it is counted from every decision.
async function fetchAccuracy() {
  state.accuracy = (await call("accuracy").catch(() => null))?.clients ?? state.accuracy;
  drawAccuracy(state.accuracy, state.item?.client ?? null);
}

// Returns whether any row has changed.
function takeProgress(progress) {
  const before = state.progress, differs = (name) => progress[name] !== before?.[name];
  Object.assign(state, { progress, outage: "" });
  drawProgress(progress);
  if (["to_audit", "conflicts"].some(differs)) fetchAccuracy();
  if (progress.is_overtaken && differs("is_overtaken") && !steps) tell("A colleague has just decided this row. You can skip it.");
  return ["decided", "doubtful", "learned"].some(differs);
}

function showGroup(rows) {
  const { item } = state;
  state.group = rows;
  picker.offer(item, item && !rows && canAccept(item) ? item.current : null);
  drawGroup(rows);
  drawActions();
}

function show({ item, progress, is_held: isHeld }, { leavesTrail = true } = {}) {
  if (leavesTrail && state.item && state.item.position !== item?.position) {
    state.trail = [...state.trail, state.item.position].slice(-LONGEST_TRAIL);
  }
  answers += 1;
  Object.assign(state, { item, failure: "", following: null, showing: crypto.randomUUID() });
  drawCard(item);
  showGroup(null);
  list.markCurrent(item?.position);
  drawAccuracy(state.accuracy, item?.client ?? null);
  takeProgress(progress);
  if (isHeld) tell("A colleague has this row open.");
}

async function showListed(position) {
  const following = list.below(position);
  show(await call("open", { position }));
  state.following = following;
}

const place = () => ({ position: state.item?.position ?? null, trail: state.trail });

async function resume(left) {
  state.trail = left?.trail ?? [];
  const position = left?.position ?? null;
  show(await (position === null ? call("next") : call("open", { position })), { leavesTrail: false });
}

async function save(name, body) {
  state.isSaving = true;
  drawSaving(state);
  try {
    return await call(name, body);
  } catch (error) {
    error.message = `Not saved. ${error.message}`;
    throw error;
  } finally {
    state.isSaving = false;
    list.refresh();
  }
}

// With no labels, each row of the group keeps its own.
function decide(labels) {
  const { item, group } = state, positions = group ? tickedPositions() : [item.position];
  if (!positions.length) return tell("Tick at least one row.");
  picker.endSearch();
  step(async () => {
    takeProgress(await save("decide", { positions, labels, id: state.showing }));
    tell(`${group ? counted(positions.length, "row") : `Row ${figure(item.row)}`}: ${labels ? named(labels) : "accepted"}`);
    if (state.following !== null && !group) return showListed(state.following);
    show(await call("next"));
    if (state.item?.status === "conflict" && positions.includes(state.item.position)) tell("Saved, but a colleague chose otherwise.");
  });
}

// Whatever decides or ticks is dropped, and never kept for a row that nobody has seen.
const onShownRow = (action) => (...given) => {
  if (isReady()) action(...given);
  else if (!state.isSaving) tell("Ignored: that came before the row was shown.");
};

const choose = onShownRow((label) => {
  if (label !== undefined && label !== null) (state.item.multi ? picker.tick(label) : decide([label]));
});

const tickHighlighted = () => state.item?.multi && choose(picker.highlighted());

const accept = onShownRow(() => {
  if (!state.item) return step(async () => show(await call("again")));
  const labels = picker.chosen();
  const ticked = state.group?.filter((row) => tickedPositions().includes(row.position));
  if (labels || (ticked?.every(canAccept) && !picker.isSearching())) return decide(labels);
  tell(state.item.multi ? "Tick a label first, or “None of these”." : "Choose a label first.");
});

function go(action) {
  picker.endSearch();
  tell("");
  step(action);
}

const open = (position) => go(() => showListed(position));

const skip = () => go(async () => {
  if (state.following !== null) await showListed(state.following);
  else if (state.item) show(await call("skip", { position: state.item.position }));
});

const back = () => go(async () => {
  if (!state.trail.length) return;
  const view = await call("open", { position: state.trail.at(-1) });
  state.trail.pop();
  show(view, { leavesTrail: false });
});

const undo = () => go(async () => {
  if (!state.progress?.can_undo) return tell("You have nothing to undo.");
  show(await save("undo"), { leavesTrail: false });
  if (state.trail.at(-1) === state.item.position) state.trail.pop();
  drawActions();
  tell(`Row ${figure(state.item.row)}: undone`);
});

// The search is no step, since it may wait for the embedded model. The person can go on meanwhile.
async function toggleGroup() {
  const { item, group, showing } = state;
  if (group) return go(() => showGroup(null));
  if (!item || steps || isGrouping) return;
  isGrouping = true;
  tell("Looking for similar rows…");
  const found = await call("similar", { position: item.position }).catch(() => null);
  isGrouping = false;
  if (steps || showing !== state.showing) return;
  if (found?.rows.length > 1) go(() => showGroup(found.rows));
  else tell(found ? "No undecided row is like this one." : "No similar rows could be found just now. Try again.");
}

function showTotals() {
  $("totals").showModal();
  fetchAccuracy();
}

async function rename() {
  if (await askName()) step(() => resume({ ...place(), trail: [] }));
}

// Keeps the lease alive, and brings what colleagues and learning have done.
async function poll() {
  if (isPolling || steps) return;
  isPolling = true;
  const before = answers;
  try {
    const progress = await call("stay");
    if (before === answers && !steps && takeProgress(progress)) list.refresh();
  } catch (error) {
    if (!(error instanceof SittingEnded)) state.outage = error.message;
    else if (before === answers) step(() => start().then(() => resume(place())));
  }
  isPolling = false;
  drawSaving(state);
}

function enter() {
  if (!picker.isSearching()) accept();
  else if (picker.highlighted() === null) picker.endSearch();
  else choose(picker.highlighted());
}

function escape(target) {
  if (picker.isSearching() || target === $("search")) picker.endSearch();
  else if ($("list").contains(target)) target.blur();
  else if (state.group) toggleGroup();
}

const scrollText = (pages) => $("text").scrollBy(0, pages * $("text").clientHeight * 0.85);
const MOVES = {
  ArrowDown: () => picker.move(1), ArrowUp: () => picker.move(-1),
  PageDown: () => scrollText(1), PageUp: () => scrollText(-1),
};

// No letter is a command: it starts a search, so typing a label's name finds that label.
function actionFor({ key, target, shiftKey, ctrlKey, metaKey, altKey }) {
  const isInField = target.matches("input:not([type=checkbox]), select");
  if ((ctrlKey || metaKey) && !altKey) {
    const isEditing = isInField && target.value;
    return shiftKey ? null : { k: list.focusSearch, z: isEditing ? null : undo }[key.toLowerCase()];
  }
  if (key === "Escape") return () => escape(target);
  if ((isInField && target !== $("search")) || (altKey && key.length > 1)) return null;
  if (key === "Enter" && shiftKey) return toggleGroup;
  if (target.matches("button, summary") && (key === "Enter" || key === " ")) return null;
  if (key === "Enter") return enter;
  const scrolls = target.matches("#card *") && target.scrollHeight > target.clientHeight;
  if (Object.hasOwn(MOVES, key)) return scrolls || target.closest("#list") ? null : MOVES[key];
  if (!picker.isSearching()) {
    if (key === "ArrowRight" || key === "ArrowLeft") return key === "ArrowRight" ? skip : back;
    if (key === " ") return scrolls || target.type === "checkbox" ? null : tickHighlighted;
    if (!isInField && !picker.startsALabel(key)) {
      if (/^\d$/.test(key) && !altKey) return () => choose(picker.labelFor(key));
      if (key === "/") return () => $("search").focus();
      if (key === "?") return () => $("keys").showModal();
    }
  }
  if ([...key].length === 1 || key === "Dead" || key === "Process") $("search").focus();
  return null;
}

document.addEventListener("keydown", (event) => {
  if (event.defaultPrevented || event.isComposing || document.querySelector("dialog[open]")) return;
  // A key held down must not decide rows that nobody has read.
  if (event.repeat && event.key === "Enter") return event.preventDefault();
  const action = actionFor(event);
  if (!action) return;
  event.preventDefault();
  if (!event.repeat || Object.hasOwn(MOVES, event.key)) action();
});

const CLICKS = {
  back, skip, undo, accept, similar: toggleGroup, who: rename,
  help: () => $("keys").showModal(), figures: showTotals,
};

document.addEventListener("click", ({ target, detail }) => {
  const pressed = target.closest("button, .choice");
  if (!pressed) return;
  if (pressed.matches("[data-closes]")) return pressed.closest("dialog").close();
  // Or Enter would press it again, where the person means to accept the row.
  if ((detail && !pressed.closest("dialog")) || pressed.matches(".row")) {
    if (document.activeElement !== $("search")) document.activeElement.blur();
  }
  // The second half of a double click would land on the next row.
  if (detail > 1 && (pressed === $("accept") || (pressed.matches(".choice") && !state.item.multi))) return;
  if (pressed.matches(".choice")) choose(picker.labelOf(pressed));
  else if (pressed.matches(".row")) open(Number(pressed.dataset.position));
  else CLICKS[pressed.id]?.();
});

// A search ends when the person turns elsewhere, but not when they reach for what it found.
$("search").addEventListener("blur", () => document.activeElement === $("search") || picker.endSearch());
document.addEventListener("mousedown", (event) => event.target.closest("#choices, #accept") && event.preventDefault());
$("members").addEventListener("change", drawActions);
picker.watch(drawActions);
new ResizeObserver(() => {
  if (state.group) fitGroup();
  drawActions();
}).observe($("members"));

addEventListener("pagehide", () => leave(place()));
addEventListener("pageshow", (event) => event.persisted && location.reload());

step(async () => {
  if (/Mac|iPad/.test(navigator.platform)) for (const key of document.querySelectorAll(".control")) key.textContent = "⌘";
  const overview = await call("overview");
  $("file").textContent = overview.file;
  const left = await begin(overview.reviewer);
  list.setUp(overview);
  setInterval(poll, POLL_MILLISECONDS);
  await resume(left);
});
