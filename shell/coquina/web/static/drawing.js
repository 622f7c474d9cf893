// Puts the state on the page. Whatever comes from the file is set as text, never as markup.
"use strict";

const $ = (id) => document.getElementById(id);
const figure = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${figure(count)} ${noun}${count === 1 ? "" : "s"}`;
const STATUS_NAMES = { review: "Needs review", failed: "Failed", ok: "Not flagged", decided: "Decided" };
const LONG_TEXT = 600;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function drawProgress(progress, failure) {
  const problem = failure || progress?.problem || "";
  // An alert is read out whenever it is set.
  if ($("problem").textContent !== problem) $("problem").textContent = problem;
  $("problem").hidden = !problem;
  if (!progress) return;
  const { rows, decided, flagged, flagged_decided: flaggedDecided } = progress;
  const onFlagged = flaggedDecided < flagged;
  $("file").textContent = progress.file;
  $("count").textContent = onFlagged
    ? `${figure(flaggedDecided)} of ${counted(flagged, "doubtful row")} decided`
    : `${flagged ? "No doubtful rows left · " : ""}${figure(decided)} of ${counted(rows, "row")} decided`;
  $("bar").max = (onFlagged ? flagged : rows) || 1;
  $("bar").value = onFlagged ? flaggedDecided : decided;
  $("saving").textContent = problem ? "" : progress.writing ? "Saved, updating the file" : "All saved";
  $("undo").disabled = !progress.can_undo;
  $("left").textContent = decided < rows
    ? `${counted(rows - decided, "row")} undecided. Press Enter to return to the first.`
    : "Every row is decided. Stop the review with Ctrl-C in the terminal.";
}

function drawItem(item) {
  $("item").hidden = !item;
  $("end").hidden = Boolean(item);
  if (!item) return;
  $("status").textContent = STATUS_NAMES[item.status] ?? "Needs review";
  $("status").dataset.status = item.status;
  $("facts").textContent = [
    `Row ${figure(item.row)}${item.copies ? ` and ${figure(item.copies)} with the same text` : ""}`,
    item.confidence !== null && `confidence ${item.confidence.toFixed(2)}`,
    item.client && `client ${item.client}`,
  ].filter(Boolean).join(" · ");
  $("text").textContent = item.text;
  $("text").classList.toggle("long", item.text.length > LONG_TEXT);
  $("text").scrollTop = 0;
  $("note").textContent = item.note;
  $("search").placeholder = `Search ${counted(item.labels.length, "label")}`;
  $("digits").textContent = item.multi ? "Tick" : "Choose";
}

function drawChoices(item, names, { ticked, active, searching }) {
  const descriptions = new Map(item.labels);
  const focused = document.activeElement.dataset.label;
  const buttons = names.map((name, index) => {
    const about = element("span", "about", descriptions.get(name));
    about.dir = "auto";
    const mark = ticked.has(name) ? (item.multi ? "✓" : "current") : "";
    const button = element(
      "button", index === active ? "choice active" : "choice",
      element("kbd", "", !searching && index < 9 ? index + 1 : ""),
      element("span", "", element("bdi", "name", name), about),
      element("span", "mark", mark),
    );
    button.dataset.label = name;
    button.title = descriptions.get(name);
    if (item.multi) button.setAttribute("aria-pressed", ticked.has(name));
    return button;
  });
  $("choices").replaceChildren(...buttons);
  buttons[names.indexOf(focused)]?.focus();
  buttons[Math.max(active, 0)]?.scrollIntoView({ block: "nearest" });
  let hint = item.multi ? "Tick every label that applies, then press Enter." : "";
  if (searching) hint = names.length ? `Enter takes “${names[active]}”. ↑ ↓ move, Esc leaves.` : "No label matches.";
  $("hint").textContent = hint;
}
