// The pointer: brush, eraser, polygon, the correcting tools, moving the view, and the search box.

import { $, all, app, choose, clamp, emit, on, press, setText } from "./app.js";
import { showLayer } from "./layers.js";
import { sendStroke } from "./outbox.js";
import { canvas, panBy, toImage, view } from "./view.js";

const WIDEST = 400;
const WIDEST_AT_FIRST = 40;
const USUAL_ON_SCREEN = 8;
const LEAST_MOVE = 3; // on screen, between two points of a stroke
const SNAP = 8; // on screen, within which a click closes a polygon
const LEAST_BOX = 4;

export const pointer = { at: null, size: 0, stroke: null, corners: [], box: null, line: null };
let drag = null; // what a move and a release do while a button is down
let isSpaceHeld = false;

const apart = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]) * view.scale;
const rounded = (point) => point.map((at) => Math.round(at * 100) / 100);
const centred = (point) => point.map((at) => Math.floor(at) + 0.5);

export function setSize(size) {
  pointer.size = clamp(Math.round(size), 1, WIDEST);
  $("size").value = Math.log(pointer.size) / Math.log(WIDEST);
  setText($("size-value"), `${pointer.size} px`);
  emit("pointer");
}

export function holdSpace(isHeld) {
  isSpaceHeld = isHeld;
  canvas.dataset.tool = isHeld ? "pan" : app.tool;
  emit("pointer");
}

export function closePolygon() {
  if (pointer.corners.length < 3) return;
  sendStroke({
    ...app.place,
    label: app.label,
    points: pointer.corners,
    isObject: app.tool === "outline",
  });
  giveUp();
}

export function dropCorner() {
  const corner = pointer.corners.pop();
  emit("pointer");
  return Boolean(corner);
}

export function giveUp() {
  Object.assign(pointer, { stroke: null, corners: [], line: null });
  drag = null;
  emit("pointer");
}

function startStroke(at) {
  const label = app.tool === "eraser" ? 0 : app.label;
  const placed = pointer.size === 1 ? centred : rounded; // or it would miss every pixel's centre
  const stroke = { ...app.place, label, width: pointer.size, points: [placed(at)] };
  pointer.stroke = stroke;
  const extend = (least) => {
    if (apart(placed(pointer.at), stroke.points.at(-1)) > least)
      stroke.points.push(placed(pointer.at));
  };
  return {
    move: () => extend(LEAST_MOVE),
    end() {
      extend(0.5);
      pointer.stroke = null;
      sendStroke(stroke);
    },
  };
}

// A click on the first corner closes the polygon, and so does a double click.
function addCorner(at) {
  const { corners } = pointer;
  const isRepeat = corners.length && apart(at, corners.at(-1)) < LEAST_MOVE;
  if (isRepeat || (corners.length > 2 && apart(at, corners[0]) < SNAP)) closePolygon();
  else corners.push(rounded(at));
  return null;
}

// An object is outlined in one sweep, or by its corners as a polygon is.
function startOutline(from) {
  if (pointer.corners.length) return addCorner(from);
  pointer.corners = [rounded(from)];
  const { corners } = pointer;
  return {
    move: () => apart(pointer.at, corners.at(-1)) > LEAST_MOVE && corners.push(rounded(pointer.at)),
    end: () => (corners.length > 3 ? closePolygon() : corners.splice(1)),
  };
}

function startLine(from) {
  const line = (pointer.line = [centred(from)]);
  return {
    move: () => apart(pointer.at, line.at(-1)) > LEAST_MOVE && line.push(centred(pointer.at)),
    end() {
      emit("correction", { action: app.tool, points: [...line, centred(pointer.at)] });
      giveUp();
    },
  };
}

function fillAt(at) {
  emit("correction", { action: "fill", points: [at] });
  return null;
}

function startAccepting(from) {
  const { move } = startBox(from);
  return {
    move,
    end() {
      const { box } = pointer;
      const isBox = box && Math.min(...box.slice(2)) * view.scale >= SNAP;
      emit("correction", isBox ? { action: "accept", box } : { action: "accept", points: [from] });
      pointer.box = null;
      emit("pointer");
    },
  };
}

function startBox(from) {
  const span = (axis, length) => {
    const ends = [from[axis], pointer.at[axis]].map((at) => clamp(Math.round(at), 0, length));
    return [Math.min(...ends), Math.abs(ends[0] - ends[1])];
  };
  pointer.box = null;
  return {
    move() {
      const [[x, width], [y, height]] = [span(0, app.info.width), span(1, app.info.height)];
      pointer.box = [x, y, width, height];
    },
    end() {
      if (pointer.box && Math.min(...pointer.box.slice(2)) >= LEAST_BOX) emit("box", pointer.box);
      else pointer.box = null;
      emit("pointer");
    },
  };
}

function startPan(_, last) {
  return {
    move(event) {
      panBy(event.clientX - last.clientX, event.clientY - last.clientY);
      last = event;
    },
    end() {},
  };
}

const STARTS = {
  brush: startStroke,
  eraser: startStroke,
  polygon: addCorner,
  outline: startOutline,
  accept: startAccepting,
  fill: fillAt,
  split: startLine,
  merge: startLine,
  delete: startLine,
  search: startBox,
  pan: startPan,
};

canvas.onpointerdown = (event) => {
  if (!app.info || drag) return;
  document.activeElement.blur();
  canvas.setPointerCapture(event.pointerId);
  const tool = event.button || isSpaceHeld ? "pan" : app.tool;
  if (!["pan", "search"].includes(tool) && !app.shown.labels) showLayer("labels", true);
  pointer.at = toImage(event);
  drag = STARTS[tool](pointer.at, event);
  emit("pointer");
};
canvas.onpointermove = (event) => {
  const events = event.getCoalescedEvents?.() ?? [];
  for (const each of event.isPrimary ? [...events, event] : []) {
    pointer.at = toImage(each);
    drag?.move(each);
  }
  emit("pointer");
};
canvas.onpointerup = canvas.onpointercancel = () => {
  drag?.end();
  drag = null;
};
canvas.onpointerleave = () => {
  if (!drag) pointer.at = null;
  emit("pointer");
};
canvas.oncontextmenu = (event) => event.preventDefault();

for (const button of all("button[data-tool]"))
  button.onclick = () => choose("tool", button.dataset.tool);
$("size").oninput = () => setSize(WIDEST ** $("size").valueAsNumber);

on("tool", () => {
  press("button[data-tool]", ({ tool }) => tool === app.tool);
  holdSpace(isSpaceHeld);
  giveUp();
});
on("place", () => {
  pointer.box = null;
  giveUp();
  if (!pointer.size && app.info) setSize(Math.min(USUAL_ON_SCREEN / view.scale, WIDEST_AT_FIRST));
});
