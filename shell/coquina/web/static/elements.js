// Elements and wording. Whatever comes from the file is set as text, never as markup.

export const $ = (id) => document.getElementById(id);
export const figure = (count) => count.toLocaleString("en");
export const counted = (count, noun) => `${figure(count)} ${noun}${count === 1 ? "" : "s"}`;
export const named = (labels) => labels.join("; ") || "no label";

export const STATUS_NAMES = {
  review: "Needs review", failed: "Failed", conflict: "Conflict", audit: "Spot check",
  ok: "Not flagged", decided: "Decided",
};

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

// A label's name, which may wrap after an underscore.
export const nameElement = (className, name) => element(
  "bdi", className, ...name.split(/(?<=_)/).flatMap((part, index) => [index > 0 && element("wbr", ""), part]),
);

// A live region is read out whenever it is set, even to the same words.
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

export function badge(status, target = element("span", "badge")) {
  target.textContent = STATUS_NAMES[status];
  target.dataset.status = status;
  return target;
}

// Lower case, without accents, and with one space for whatever parts two words.
export const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replace(/[\s_./:-]+/g, " ").trim();
