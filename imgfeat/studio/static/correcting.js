// Accepting the prediction, filling, editing objects, and marking a plane as reviewed.

import { $, app, complain, on, plural, samePlace, setText, toast } from "./app.js";
import { layers, modelVersion, showLayer } from "./layers.js";
import { now, sendInTurn } from "./outbox.js";

const ownEntry = () =>
  app.state.labelled.find(([image, plane]) => samePlace({ image, plane }, app.place));
export const stageOfPlace = () => ownEntry()?.[2] ?? "";

// The server is told which map is on screen, and uses no other.
function correct(correction) {
  const { prediction } = layers;
  const seen = prediction.isShown && prediction.held.values ? prediction.held.version : null;
  if (correction.action === "accept" && !seen) {
    return toast("There is no prediction on screen to accept. Press O if it is hidden.");
  }
  showLayer("labels", true);
  const asked = { ...app.place, label: app.label, seen, made: now(), ...correction };
  sendInTurn("correct", asked).catch(complain);
}

function showReview() {
  const stage = stageOfPlace();
  $("review").dataset.stage = stage;
  $("review").disabled = !stage;
  setText($("review"), stage === "reviewed" ? "✓ Reviewed" : "Mark as reviewed");
  const objects = ownEntry()?.[3];
  setText($("object-count"), objects ? plural(objects, "object") : "");
  $("discard").hidden = stage !== "accepted";
  const waiting = new Set(
    app.state.labelled.filter((each) => each[2] === "accepted").map(([image]) => image),
  );
  $("waiting").hidden = !waiting.size;
  setText(
    $("waiting"),
    `Accepted labels in ${plural(waiting.size, "image")} are not used until reviewed.`,
  );
  $("accept-all").disabled = !app.info || !modelVersion();
}

$("accept-all").onclick = () =>
  correct({ action: "accept", box: [0, 0, app.info.width, app.info.height] });
$("discard").onclick = () => correct({ action: "discard" });
$("review").onclick = () =>
  correct({ action: stageOfPlace() === "reviewed" ? "reopen" : "review" });
on("correction", correct);
on("state place model", showReview);
