// The row in front of the person, or the group of similar rows.

import { $, badge, counted, element, figure, nameElement, named, setText } from "./elements.js?token={token}";

const LONG_TEXT = 400;
const WHEN = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

const person = (event) => element("bdi", "person", event.reviewer || "Somebody");
const when = (event) => Object.assign(element("time", "quiet", WHEN.format(new Date(event.at))), { dateTime: event.at });
const choice = (event) => [person(event), " chose ", element("bdi", "name", named(event.labels))];

function historyLine(event) {
  const what = event.labels ? choice(event) : [person(event), " undid a decision"];
  const saw = event.saw && `, having seen ${named(event.saw)}`;
  return element("li", event.labels && !event.stands ? "past" : "", element("span", "", ...what, saw), " ", when(event));
}

// The pieces are unread and read text in turn. There are none if the model read it all.
function drawText({ text, pieces }) {
  const box = $("text");
  const isPartial = pieces.length > 0;
  if (isPartial || box.classList.contains("partial")) {
    box.replaceChildren(...pieces.map((piece, index) => (index % 2 ? element("mark", "", piece) : piece)));
  }
  if (!isPartial) setText(box, text);
  box.classList.toggle("partial", isPartial);
  box.classList.toggle("long", text.length > LONG_TEXT);
  $("read").hidden = !isPartial;
  box.scrollTop = 0;
  // A reply may stand below the history that it quotes.
  const below = isPartial ? box.querySelector("mark")?.getBoundingClientRect().top - box.getBoundingClientRect().top : 0;
  if (below > box.clientHeight / 2) box.scrollTop = below - box.clientHeight / 4;
}

export function drawCard(item) {
  $("item").hidden = !item;
  $("end").hidden = Boolean(item);
  if (!item) return;
  badge(item.status, $("status"));
  $("facts").textContent = [
    `Row ${figure(item.row)}${item.copies ? ` and ${figure(item.copies)} with the same ${item.id ? "id" : "text"}` : ""}`,
    item.id && `id ${item.id}`,
    item.client && `client ${item.client}`,
    item.confidence !== null && `confidence ${item.confidence.toFixed(2)}`,
  ].filter(Boolean).join(" · ");
  $("cells").replaceChildren(...item.cells.map(([name, cell]) => element(
    "div", "", element("dt", "", name), element("dd", "", element("bdi", "", cell || "–")),
  )));
  const sides = item.status === "conflict" ? item.history.filter((event) => event.stands) : [];
  $("sides").replaceChildren(...sides.map((event) => element("li", "", element("span", "", ...choice(event)), " ", when(event))));
  $("note").textContent = sides.length ? "Neither saw the other's choice. Yours settles it." : item.note;
  $("history").hidden = !item.history.length;
  $("history").open = !sides.length;
  $("history").querySelector("summary").textContent = `History (${figure(item.history.length)})`;
  $("history").querySelector("ol").replaceChildren(...item.history.map(historyLine).reverse());
  drawText(item);
}

function member(row) {
  const box = Object.assign(element("input", ""), { type: "checkbox", checked: true, value: row.position });
  const text = Object.assign(element("span", "text", row.text), { dir: "auto", title: row.text });
  return element("li", "", element("label", "", box, text, nameElement("tag", named(row.current))));
}

// Null puts the card back.
export function drawGroup(rows) {
  $("group").hidden = !rows;
  $("card").hidden = Boolean(rows);
  $("item").classList.toggle("grouped", Boolean(rows));
  $("similar").ariaPressed = String(Boolean(rows));
  $("members").replaceChildren(...(rows ?? []).map(member));
  if (!rows) return;
  fitGroup();
  $("group-title").focus();
}

// Only rows that are on the screen may be decided, so those that do not fit are left for later.
export function fitGroup() {
  const list = $("members");
  const name = () => ($("group-title").textContent = counted(list.children.length, "similar row"));
  name();
  while (list.children.length > 1 && list.scrollHeight > list.clientHeight + 1) list.lastChild.remove();
  name();
}

export const tickedPositions = () => [...$("members").querySelectorAll(":checked")].map((box) => Number(box.value));
