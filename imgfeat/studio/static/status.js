// What the page says of itself: whether the labels are safe, and what to do next.

import { $, app, classOf, element, on, plural, setText } from "./app.js";
import { stageOfPlace } from "./correcting.js";
import { layers, modelClasses } from "./layers.js";
import { outbox, settleConflicts } from "./outbox.js";
import { isLoadingTiles } from "./tiles.js";
import { pointer } from "./tools.js";
import { view } from "./view.js";

const SLOW_MS = 700; // a wait shorter than this is not worth a message
const HINT_ROOM = 70; // a hint makes way for a pointer this near the top
const TOOL_HINTS = {
  accept: "Click a region of the prediction, or drag a box, to take it as labels.",
  fill: "Click a region to give it the class in hand.",
  outline: "Draw around one object, in the class in hand. Or click its corners.",
  split: "Draw a line across an object to cut it in two.",
  merge: "Draw a line through the objects that are one.",
  delete: "Click an object to remove it.",
};
let chosenAt = 0; // the revision at which the tool or the model was picked
let slowTimer = null;
let isSlow = false;

function alarm() {
  const count = outbox.unsaved();
  const strokes = count === 1 ? "1 stroke is" : `${count} strokes are`;
  const kept = `${strokes} not saved yet, but kept in this browser and sent again.`;
  if (app.isOffline) {
    const remedy =
      "The studio does not answer. If it has stopped, start it again and open the new address.";
    return count ? `${remedy} ${kept}` : remedy;
  }
  return outbox.failure ? `${outbox.failure} ${kept}` : "";
}

function showSaving() {
  const { folder, originals, labelled, revision } = app.state;
  let [state, text] = ["saved", `Saved in ${folder}/`];
  if (outbox.failure) [state, text] = ["failed", "Not saved"];
  else if (outbox.unsaved()) [state, text] = ["saving", "Saving…"];
  else if (originals) [state, text] = ["new", `Edits go to a copy of ${originals}, in ${folder}/`];
  else if (!labelled.length && !revision)
    [state, text] = ["new", `Labels will be saved in ${folder}/`];
  $("saving").dataset.state = state;
  setText($("saving"), ($("saving").title = text));
  setText($("alarm"), alarm());
  $("alarm").hidden = !alarm();
}

function showConflicts() {
  const { conflicts } = outbox;
  const names = [...new Set(conflicts.map(({ image }) => app.names.get(image)))].join(", ");
  $("conflict").hidden = !conflicts.length;
  setText(
    $("conflict-text"),
    `${plural(conflicts.length, "unsent stroke")} in ${names} would replace labels that were made later.`,
  );
}

function showNotices() {
  const { notices } = app.state;
  if ($("notices").textContent === notices.join("")) return;
  $("notices").replaceChildren(...notices.map((text) => element("p", {}, text)));
  $("notices").hidden = !notices.length;
}

function waitingFor() {
  if (isLoadingTiles()) return "Reading the image…";
  const isLearning = app.state.live.revision !== app.state.revision;
  if (isLearning && app.state.classes.filter((each) => each.px).length > 1) return "Learning…";
  return layers.prediction.isLoading ? "Predicting…" : "";
}

function hint() {
  if (!app.info) return app.unreadable ?? "";
  const { classes, live, full, revision } = app.state;
  const painted = classes.filter((each) => each.px).length;
  const problem =
    (app.model === "live" && (live.problem || live.leftOut[app.place.image])) ||
    layers.labels.problem ||
    layers.prediction.problem ||
    layers.uncertainty.problem;
  if (pointer.corners.length > 2 && app.tool === "polygon")
    return "Click the first corner or press Enter to close the polygon.";
  if (app.tool === "search")
    return pointer.box ? "" : "Drag a box around something to find more of it.";
  if (isSlow && waitingFor()) return waitingFor();
  if (problem) return problem;
  if (app.tool === "accept" && stageOfPlace() === "accepted" && revision === chosenAt + 1)
    return "Accepted labels are hatched. Correct them, then mark the image as reviewed.";
  if (app.tool in TOOL_HINTS) return revision === chosenAt ? TOOL_HINTS[app.tool] : "";
  if (app.model === "full") {
    const isLeftBehind = full && !full.current && revision !== chosenAt && app.shown.prediction;
    return isLeftBehind
      ? `This is the map of “${full.name}”, which does not follow your strokes. T shows the live one.`
      : "";
  }
  if (!painted) return "Pick a class on the right, and paint a stroke over an example of it.";
  return painted < 2 ? "Now paint a second class, and the prediction appears." : "";
}

function showHint() {
  if (!app.info || !waitingFor()) {
    clearTimeout(slowTimer);
    [slowTimer, isSlow] = [null, false];
  } else {
    slowTimer ??= setTimeout(() => showHint((isSlow = true)), SLOW_MS);
  }
  setText($("hint"), hint());
  const isInTheWay = pointer.at && pointer.at[1] * view.scale + view.y < HINT_ROOM;
  $("hint").hidden = !$("hint").textContent || isInTheWay;
}

function showWhere() {
  if (!app.info) return setText($("where"), "");
  const { width, height } = app.info;
  const [x, y] = pointer.at?.map(Math.floor) ?? [-1, -1];
  const isInside = x >= 0 && y >= 0 && x < width && y < height;
  const under =
    isInside &&
    (classOf(layers.labels.valueAt(pointer.at)) ??
      modelClasses().find(({ number }) => number === layers.prediction.valueAt(pointer.at)));
  const parts = isInside
    ? [under?.name, `x ${x}, y ${y}`]
    : [app.names.get(app.place.image), `${width} × ${height}`];
  setText($("where"), parts.filter(Boolean).join(" · "));
}

$("apply-conflicts").onclick = () => settleConflicts(true);
$("discard-conflicts").onclick = () => settleConflicts(false);
on("tool model", () => (chosenAt = app.state.revision));
on("state", showNotices);
on("outbox", showConflicts);
on("state outbox isOffline", showSaving);
on("state place tool pointer view tiles layers model", showHint);
on("place pointer layers", showWhere);
