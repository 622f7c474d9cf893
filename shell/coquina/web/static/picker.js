// The labels on offer: their search, the highlight and the ticks.

import { $, counted, element, figure, nameElement, plain, setText } from "./elements.js?token={token}";

// Stands for "None of these", and cannot be a label's name.
export const NONE = Symbol("none");
const LEAST_STEM = 3, STEM_SHARE = 0.6;

let item = null, offered = [], ticked = new Set(), active = null, showsAll = false, onChange = () => {};

const squashed = (text) => plain(text).replaceAll(" ", "");
const stem = (word) => word.slice(0, Math.max(LEAST_STEM, Math.ceil(word.length * STEM_SHARE)));
const query = () => $("search").value.trim();

// Lower is closer, and -1 is no match. Stems find "refund" from "refunds", in any language with endings.
function closeness(name, description) {
  const words = plain(query()).split(" "), whole = words.join(""), own = squashed(name), about = plain(description);
  if (!whole) return name.includes(query()) ? 0 : -1;
  const starts = (text) => (word) => ` ${text}`.includes(` ${word}`);
  const parted = plain(name.replace(/(\p{Ll})(\p{Lu})/gu, "$1 $2"));
  return [
    name === query(),
    own === whole,
    own.startsWith(whole),
    words.every((word) => own.includes(word)),
    words.map(stem).every((word) => starts(parted)(word) || own.startsWith(word)),
    words.every((word) => own.includes(word) || about.includes(word) || about.replaceAll(" ", "").includes(word)),
    words.map(stem).every(starts(`${parted} ${about}`)),
  ].indexOf(true);
}

function listed() {
  if (query()) {
    const rank = ([name, about]) => [closeness(name, about), name];
    const labels = [...item.labels].sort(([a], [b]) => a.length - b.length).map(rank);
    if (item.multi && "none of these".startsWith(plain(query()))) labels.push([Infinity, NONE]);
    return labels.filter(([found]) => found >= 0).sort(([a], [b]) => a - b).map(([, name]) => name);
  }
  const all = showsAll ? item.labels.map(([name]) => name).sort((a, b) => a.localeCompare(b)) : [];
  const kept = offered.filter((name) => ticked.has(name));
  const names = [...new Set([...item.suggested, ...all, ...kept, ...ticked])].filter((name) => name !== NONE);
  return item.multi ? [...names, NONE] : names;
}

// A digit that begins a label's name starts a search, as a letter does.
function keyOf(name, index) {
  const digit = name === NONE ? "0" : index < 9 ? String(index + 1) : "";
  return query() || item.labels.some(([label]) => label.startsWith(digit)) ? "" : digit;
}

function option(name, index, descriptions) {
  const about = element("span", "about", descriptions.get(name));
  const key = element("kbd", "", keyOf(name, index));
  const isCurrent = !item.multi && item.status !== "conflict" && item.current.includes(name);
  const made = element(
    "div", name === NONE ? "choice none" : "choice", key,
    element("span", "", nameElement("name", name === NONE ? "None of these" : name), about),
    element("span", item.multi ? "box" : "mark", isCurrent && "current"),
  );
  key.ariaHidden = "true";
  about.dir = "auto";
  return Object.assign(made, { id: `choice-${index}`, role: "option", title: about.textContent });
}

function drawMarks() {
  const options = [...$("choices").children], highlighted = options[offered.indexOf(active)];
  options.forEach((made, index) => {
    made.classList.toggle("active", made === highlighted);
    made.ariaSelected = String(item.multi ? ticked.has(offered[index]) : made === highlighted);
  });
  for (const owner of [$("search"), $("choices")]) owner.setAttribute("aria-activedescendant", highlighted?.id ?? "");
  highlighted?.scrollIntoView({ block: "nearest" });
  setText($("hint"), query() && !offered.length ? "No label matches. Press Esc to see them again." : "");
  onChange();
}

function draw() {
  if (!item) return;
  const descriptions = new Map(item.labels), count = item.labels.length;
  offered = listed();
  // Or, under the card, the box would move with each letter that is typed into it.
  $("picker").style.height = query() ? `${$("picker").offsetHeight}px` : "";
  $("choices").replaceChildren(...offered.map((name, index) => option(name, index, descriptions)));
  $("choices").ariaMultiSelectable = String(item.multi);
  $("choices").classList.toggle("whole", showsAll);
  $("choices").scrollTop = 0;
  $("search").placeholder = `Type to search ${counted(count, "label")}`;
  $("all-labels").textContent = `All ${figure(count)}`;
  $("all-labels").ariaLabel = `Show all ${counted(count, "label")} with their descriptions`;
  $("all-labels").ariaPressed = String(showsAll);
}

// With no `preset`, nothing is ticked or highlighted until the person chooses.
function restart(preset = item?.preset) {
  if (!item) return;
  draw();
  active = query() ? offered[0] ?? null : item.multi ? null : preset?.[0] ?? null;
  drawMarks();
}

// `preset` is what Enter accepts untouched: a list of labels, or null if the person must choose.
export function offer(row, preset) {
  item = row && { ...row, preset };
  ticked = new Set(item?.multi && preset ? (preset.length ? preset : [NONE]) : []);
  offered = [];
  restart();
}

// The labels that Enter would save, or null.
export function chosen() {
  if (!item) return null;
  if (!item.multi) return active === null ? null : [active];
  return ticked.size ? [...ticked].filter((name) => name !== NONE) : null;
}

export const highlighted = () => active;
export const isSearching = () => Boolean(query());
export const labelOf = (made) => offered[[...$("choices").children].indexOf(made)];
export const labelFor = (digit) => (item ? offered.find((name, index) => keyOf(name, index) === digit) : undefined);
export const startsALabel = (character) => item?.labels.some(([name]) => name.startsWith(character));

export function tick(name) {
  if (name === NONE) ticked = new Set(ticked.has(NONE) ? [] : [NONE]);
  else if (!ticked.delete(name)) ticked.add(name).delete(NONE);
  endSearch();
  active = offered.includes(name) ? name : null;
  drawMarks();
}

export function move(step) {
  if (!item) return;
  if (step > 0 && active === offered.at(-1) && !query() && !showsAll && item.labels.length > offered.length) {
    showsAll = true;
    draw();
  }
  // A screen reader follows the highlight only where the focus is.
  if (document.activeElement !== $("search")) $("choices").focus();
  active = offered[Math.max(0, Math.min(offered.length - 1, offered.indexOf(active) + step))] ?? null;
  drawMarks();
}

export function endSearch() {
  const hadText = Boolean($("search").value);
  $("search").value = "";
  $("search").blur();
  if (hadText) restart();
}

export function watch(listener) {
  onChange = listener;
}

$("search").addEventListener("input", () => restart());
$("all-labels").addEventListener("click", () => {
  showsAll = !showsAll;
  draw();
  drawMarks();
});
