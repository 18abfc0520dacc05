// The keyboard, and undo and redo. A button with `data-key` is pressed by that key.

import { $, app, buttonWithKey, complain, on } from "./app.js";
import { pickClass } from "./classes.js";
import { stepImage } from "./gallery.js";
import { open, stepPlane } from "./opening.js";
import { outbox, restoreStroke, sendInTurn, withdrawStroke } from "./outbox.js";
import { toggleModel } from "./model.js";
import { closePolygon, dropCorner, giveUp, pointer, holdSpace, setSize } from "./tools.js";

const SIZE_STEP = 1.25;

// The change may be in another image, which is then shown.
function travel(direction) {
  const show = (place) =>
    place && app.names.has(place[0]) && open({ image: place[0], plane: place[1] });
  sendInTurn(direction).then(show, complain);
}

const undo = () => dropCorner() || withdrawStroke() || travel("undo");
const redo = () => restoreStroke() || travel("redo");

const ACTIONS = {
  " ": () => holdSpace(true),
  "[": () => setSize(Math.min(pointer.size / SIZE_STEP, pointer.size - 1)),
  "]": () => setSize(Math.max(pointer.size * SIZE_STEP, pointer.size + 1)),
  ",": () => stepPlane(-1),
  ".": () => stepPlane(1),
  t: toggleModel,
  arrowleft: () => stepImage(-1),
  arrowright: () => stepImage(1),
  backspace: dropCorner,
  enter: closePolygon,
  escape: giveUp,
};

function actionFor(event) {
  const key = event.key.toLowerCase();
  // AltGr, which many layouts need for [ and ], comes as Ctrl with Alt.
  if ((event.ctrlKey && !event.altKey) || event.metaKey) {
    return { z: event.shiftKey ? redo : undo, y: redo }[key];
  }
  if (key.startsWith("arrow") && (event.altKey || event.target.type === "range")) return null;
  const isPressable = event.target.matches("a, button, summary, input:not([type=range])");
  if ([" ", "enter"].includes(key) && isPressable) return null;
  const picked = /^[1-9]$/.test(key) && app.state.classes[key - 1];
  if (picked) return () => pickClass(picked.number);
  const button = (event.shiftKey && buttonWithKey(`shift+${key}`)) || buttonWithKey(key);
  return button ? () => button.click() : ACTIONS[key];
}

addEventListener("keydown", (event) => {
  const isTyping = event.target.matches(
    "input:not([type]), [type=search], [type=number], select, dialog *",
  );
  const action = app.state && !isTyping && actionFor(event);
  if (!action) return;
  if (event.key !== "Escape") event.preventDefault();
  action();
});
addEventListener("keyup", ({ key }) => key === " " && holdSpace(false));
addEventListener("blur", () => holdSpace(false));
// A control that was clicked would keep the focus, and Space would press it again.
addEventListener("pointerup", ({ target }) => {
  if (target.closest("select")) return;
  setTimeout(() =>
    document.activeElement.closest("a, button, summary, [type=checkbox], [type=color]")?.blur(),
  );
});
addEventListener("change", ({ target }) => target.matches("select") && target.blur());

$("undo").onclick = undo;
$("redo").onclick = redo;
on("state outbox", () => {
  $("undo").disabled = !app.state.canUndo && !outbox.unsaved();
  $("redo").disabled = !app.state.canRedo && !outbox.withdrawn.length;
});
