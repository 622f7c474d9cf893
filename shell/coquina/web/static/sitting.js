// This tab's sitting on the server: who reviews in it, and every call that it makes.

import { $ } from "./elements.js?token={token}";

const UNREACHABLE = "The review does not answer. If it was stopped, run coquina review again and open its new link.";
const GONE = 410;
// A call that never ends would hold up every key after it.
const PATIENCE_MILLISECONDS = 60_000;

let id = null, reviewer = null, offered = "";

export class SittingEnded extends Error {}

export async function call(name, body = {}) {
  const request = {
    method: "POST", body: JSON.stringify({ sitting: id, ...body }),
    keepalive: name === "leave", signal: AbortSignal.timeout(PATIENCE_MILLISECONDS),
  };
  const response = await fetch(`/api/${name}${location.search}`, request).catch(() => {
    throw new Error(UNREACHABLE);
  });
  if (!response.ok) throw new (response.status === GONE ? SittingEnded : Error)(await response.text());
  return response.json();
}

// A browser may refuse all storage. The page then works, and only remembers less.
export function recall(storage, name) {
  try {
    return JSON.parse(window[storage].getItem(name));
  } catch {
    return null;
  }
}

export function remember(storage, name, value) {
  try {
    window[storage].setItem(name, JSON.stringify(value));
  } catch {
    // See `recall`.
  }
}

export async function start(name = reviewer) {
  ({ sitting: id, reviewer } = await call("start", { reviewer: name }));
  $("who").textContent = reviewer;
  $("who").setAttribute("aria-label", `Reviewing as ${reviewer}. Change`);
  $("who").hidden = false;
}

// Resolves once the dialog is closed, to whether another person now reviews.
export function askName() {
  const dialog = $("naming"), before = reviewer;
  $("name").value = reviewer ?? offered;
  $("name-problem").textContent = "";
  dialog.querySelector("form").onsubmit = async (event) => {
    event.preventDefault();
    try {
      const name = $("name").value.trim();
      if (name !== reviewer) await start(name);
      remember("localStorage", "reviewer", { offered, reviewer });
      dialog.close();
    } catch (error) {
      $("name-problem").textContent = error.message;
    }
  };
  dialog.showModal();
  $("name").select();
  return new Promise((resolve) => {
    dialog.onclose = () => (reviewer === null ? dialog.showModal() : resolve(reviewer !== before));
  });
}

// Goes on with the sitting that this tab had before a reload, and returns the place that it left.
export async function begin(offeredName) {
  offered = offeredName;
  const left = recall("sessionStorage", "sitting"), known = recall("localStorage", "reviewer");
  // Stored only while the page is away, since a duplicated tab gets a copy of the storage.
  remember("sessionStorage", "sitting", null);
  if (left?.link === location.search) {
    ({ id, reviewer } = left);
    await start();
    return left.place;
  }
  await (known?.offered === offered ? start(known.reviewer) : askName());
  return null;
}

export function leave(place) {
  if (id === null) return;
  remember("sessionStorage", "sitting", { link: location.search, id, reviewer, place });
  // If this is lost, the lease runs out by itself.
  call("leave").catch(() => {});
}
