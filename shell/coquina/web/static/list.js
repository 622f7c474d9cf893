// The list of rows beside the card, with its search and filters.

import { $, STATUS_NAMES, badge, element, figure, named, setText } from "./elements.js?token={token}";
import { call, recall, remember } from "./sitting.js?token={token}";

const PAGE = 50, TYPING_MILLISECONDS = 150;
const WIDE = matchMedia("(min-width: 64rem)");
const form = $("filters"), fields = form.elements, panel = form.querySelector("details");

let start = 0, current = null, drawn = "", timer = null, isLoading = false, isStale = false;

// From the person's own midnight, wherever the server is.
function midnight(day, later) {
  const moment = new Date(`${day}T00:00`);
  moment.setDate(moment.getDate() + later);
  return moment.toISOString();
}

function filters() {
  const given = [...new FormData(form)].filter(([name, value]) => value.trim() && fields[name].validity.valid);
  const { since, until, ...others } = Object.fromEntries(given);
  return { ...others, ...(since && { since: midnight(since, 0) }), ...(until && { until: midnight(until, 1) }) };
}

function fill(select, values, wording = (value) => value) {
  const chosen = select.value, all = [...new Set(["", ...values, chosen])];
  if (all.length === select.length && all.every((value, index) => select[index].value === value)) return;
  select.replaceChildren(...all.map((value) => new Option(value ? wording(value) : "Any", value)));
  select.value = chosen;
}

function line(row) {
  const text = Object.assign(element("span", "text", row.text), { dir: "auto" });
  const facts = [row.id || `Row ${figure(row.row)}`, row.client, ...row.reviewers].filter(Boolean).join(" · ");
  const button = element(
    "button", "row", text,
    element("span", "spread", element("bdi", "tag", named(row.current)), row.status !== "ok" && badge(row.status)),
    element("span", "quiet", facts),
  );
  button.dataset.position = row.position;
  return element("li", "", button);
}

function draw({ rows, total }, asked) {
  const count = Object.keys(asked).filter((name) => name !== "text").length;
  $("filter-count").textContent = count ? `(${count})` : "";
  $("clear").hidden = !Object.keys(asked).length;
  setText($("found"), total ? `${figure(total)} found` : "No row matches");
  $("pages").hidden = total <= PAGE;
  $("page").textContent = `${figure(start + 1)}–${figure(start + rows.length)}`;
  $("earlier").disabled = start === 0;
  $("later").disabled = start + PAGE >= total;
  if (drawn === (drawn = JSON.stringify(rows))) return;
  const focused = document.activeElement.dataset.position;
  $("rows").replaceChildren(...rows.map(line));
  $("rows").querySelector(`[data-position="${focused}"]`)?.focus({ preventScroll: true });
  markCurrent(current);
}

// One search at a time, and then the newest: a search of a large file can take a second.
export async function refresh() {
  isStale = true;
  if (isLoading || $("list").hidden) return;
  isLoading = true;
  try {
    while (isStale) {
      isStale = false;
      const asked = filters(), found = await call("find", { ...asked, offset: start, limit: PAGE });
      if (start && !found.rows.length) [start, isStale] = [Math.max(0, start - PAGE), true];
      if (!isStale) draw(found, asked);
      if (panel.open) fill(fields.reviewer, (await call("overview")).reviewers);
    }
  } catch (error) {
    setText($("found"), error.message);
  } finally {
    isLoading = false;
  }
}

// The row below this one, if the person has narrowed the list and is working down it.
export function below(position) {
  const next = $("rows").querySelector(`[data-position="${position}"]`)?.parentElement.nextElementSibling;
  return next && !$("list").hidden && !$("clear").hidden ? Number(next.firstChild.dataset.position) : null;
}

export function markCurrent(position) {
  current = position;
  for (const button of $("rows").querySelectorAll(".row")) {
    button.ariaCurrent = String(Number(button.dataset.position) === position);
  }
}

function turnTo(first) {
  start = Math.max(0, first);
  $("rows").scrollTop = 0;
  refresh();
}

function reveal(isOpen) {
  $("list").hidden = !isOpen;
  $("toggle-list").ariaExpanded = String(isOpen);
  if (isOpen) refresh();
}

export function focusSearch() {
  reveal(true);
  fields.text.focus();
  fields.text.select();
}

export function setUp({ labels, clients, reviewers }) {
  fill(fields.status, Object.keys(STATUS_NAMES), (status) => STATUS_NAMES[status]);
  fill(fields.label, labels);
  fill(fields.client, clients);
  fill(fields.reviewer, reviewers);
  fields.client.parentElement.hidden = !clients.length;
  reveal(WIDE.matches && (recall("localStorage", "list") ?? true));
}

$("toggle-list").addEventListener("click", () => {
  reveal($("list").hidden);
  if (WIDE.matches) remember("localStorage", "list", !$("list").hidden);
});
WIDE.addEventListener("change", () => WIDE.matches || reveal(false));
$("earlier").addEventListener("click", () => turnTo(start - PAGE));
$("later").addEventListener("click", () => turnTo(start + PAGE));
panel.addEventListener("toggle", refresh);
form.addEventListener("submit", (event) => event.preventDefault());
for (const name of ["input", "reset"]) {
  form.addEventListener(name, () => {
    clearTimeout(timer);
    timer = setTimeout(() => turnTo(0), TYPING_MILLISECONDS);
  });
}

$("list").addEventListener("keydown", (event) => {
  const stops = [fields.text, ...$("rows").querySelectorAll(".row")], at = stops.indexOf(event.target);
  const step = { ArrowDown: 1, ArrowUp: -1, Enter: at === 0 ? 1 : 0 }[event.key];
  if (at < 0 || !step) return;
  stops[at + step]?.focus();
  event.preventDefault();
});
