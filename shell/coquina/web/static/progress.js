// How far the review has come, how right the labels are, and whether everything is saved.

import { $, counted, element, figure, setText } from "./elements.js?token={token}";

const percent = (share) => `${Math.round(share * 1000) / 10}%`;
const between = ([low, high]) => `${percent(low)} to ${percent(high)}`;
const line = (name, ...cells) => element(
  "tr", "", Object.assign(element("th", "", name), { scope: "row" }), ...cells.map((cell) => element("td", "", cell)),
);

export function drawSaving({ progress, isSaving, failure, outage }) {
  const problem = failure || outage || progress?.problem || "";
  setText($("problem"), problem);
  $("problem").hidden = !problem;
  const settled = progress?.writing ? "Saved, updating the file" : "All saved";
  setText($("saving"), isSaving ? "Saving…" : problem || !progress ? "" : settled);
}

export function drawAccuracy(clients, client) {
  const checked = clients.filter((each) => each.count), own = checked.find((each) => each.client === client);
  const summary = own && `Accuracy${client ? ` for ${client}` : ""}: ${percent(own.accuracy)} (${between(own.interval)})`;
  setText($("accuracy"), summary || (checked.length ? "Accuracy by client" : "Accuracy not checked yet"));
  $("audit").textContent = checked.length
    ? "Of the rows that were not flagged, going by spot checks of a random sample."
    : "No spot check has been decided. Start the review with --audit-share 0.01 to be offered a random sample of the rows that were not flagged.";
  $("clients").hidden = !checked.length;
  $("clients").tBodies[0].replaceChildren(...clients.map((each) => line(
    each.client ?? "No client", figure(each.count), ...(each.count ? [percent(each.accuracy), between(each.interval)] : ["–", "–"]),
  )));
}

function drawEnd({ rows, decided, skipped, left_out: leftOut }) {
  const open = rows - decided - leftOut;
  $("end").firstElementChild.textContent = open ? "No more rows for you just now" : "Nothing is left to review";
  $("left").textContent = [
    `${figure(decided)} of ${counted(rows, "row")} decided.`,
    skipped && `You skipped ${figure(skipped)}.`,
    open > skipped && "Any others are open in another tab.",
    open && "Press Enter to look again.",
    leftOut && `${counted(leftOut, "row")} cannot be decided here, for want of a text or of labels.`,
  ].filter(Boolean).join(" ");
}

export function drawProgress(progress) {
  const { rows, decided, doubtful, learned, conflicts, to_audit: audits, left_out: leftOut } = progress;
  setText($("count"), doubtful ? `${counted(doubtful, "doubtful row")} left` : "No doubtful rows left");
  setText($("settled"), [
    `${figure(decided)} of ${figure(rows)} decided`,
    learned && `${figure(learned)} settled by learning`,
    conflicts && counted(conflicts, "conflict"),
    audits && `${counted(audits, "spot check")} left`,
  ].filter(Boolean).join(" · "));
  $("bar").max = decided + learned + doubtful + audits || 1;
  $("bar").value = doubtful + audits ? decided + learned : $("bar").max;
  $("undo").disabled = !progress.can_undo;
  $("counts").replaceChildren(...[
    ["Rows", rows], ["Decided by people", decided], ["Settled by learning since the review was opened", learned], ["Doubtful", doubtful],
    ["In conflict", conflicts], ["Waiting for a spot check", audits], ["Without a text, or labels to choose from", leftOut],
  ].map(([name, count]) => line(name, figure(count))));
  drawEnd(progress);
}
