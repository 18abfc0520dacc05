// The stage is four canvases, each drawn again only when its own content has changed: the image,
// the model's map, the labels, and the gesture in progress.

import { $, app, classOf, on, samePlace } from "./app.js";
import { layers } from "./layers.js";
import { outbox } from "./outbox.js";
import { drawTiles } from "./tiles.js";
import { pointer } from "./tools.js";
import { canvas, view } from "./view.js";

const PAINTERS = { picture: drawTiles, map: drawMap, ink: drawInk, view: drawGesture };
const stale = new Set();
let [drawnStrokes, colouring] = ["", ""]; // what was last drawn

function inImagePixels(pen) {
  const [ratio, scale] = [devicePixelRatio, view.scale * devicePixelRatio];
  pen.setTransform(scale, 0, 0, scale, view.x * ratio, view.y * ratio);
  pen.lineCap = pen.lineJoin = "round";
}

function pathThrough(points) {
  const path = new Path2D();
  for (const [x, y] of points) path.lineTo(x, y);
  path.lineTo(points.at(-1)[0] + 0.001, points.at(-1)[1]); // a line of no length is not drawn
  return path;
}

function outline(pen, path, colour = "#fff") {
  for (const [style, width] of [
    ["#000a", 3.5],
    [colour, 1.5],
  ]) {
    Object.assign(pen, { strokeStyle: style, lineWidth: width / view.scale });
    pen.stroke(path);
  }
}

function drawMap(pen) {
  pen.globalAlpha = app.isOutlined ? 1 : $("opacity").valueAsNumber;
  layers.prediction.draw(pen);
  pen.globalAlpha = 1;
  layers.labels.uncover(pen);
  layers.uncertainty.draw(pen);
}

function drawInk(pen) {
  const { labels } = layers;
  labels.draw(pen);
  outbox.strokes = outbox.strokes.filter((each) => !(each.revision <= labels.held?.version));
  inImagePixels(pen);
  pen.rect(0, 0, app.info.width, app.info.height);
  pen.clip();
  for (const stroke of app.shown.labels ? looseStrokes() : []) {
    pen.globalCompositeOperation = stroke.label ? "source-over" : "destination-out";
    pen.strokeStyle = pen.fillStyle = classOf(stroke.label)?.colour ?? "#000";
    pen.lineWidth = Math.max(stroke.width ?? 0, 1 / view.scale);
    if (stroke.width) pen.stroke(pathThrough(stroke.points));
    else pen.fill(pathThrough(stroke.points), "evenodd");
  }
  drawnStrokes = looseInk();
}

// The strokes that the labels layer does not hold yet.
const looseStrokes = () =>
  [...outbox.strokes, pointer.stroke].filter((each) => samePlace(each, app.place));
const looseInk = () =>
  looseStrokes()
    .map((each) => each.points.length)
    .join();

function drawGesture(pen) {
  const path = new Path2D();
  const circle = ([x, y], radius) => {
    path.moveTo(x + radius, y);
    path.arc(x, y, radius, 0, 2 * Math.PI);
  };
  inImagePixels(pen);
  if (pointer.box) {
    const box = new Path2D();
    box.rect(...pointer.box);
    outline(pen, box);
  }
  for (const stroke of outbox.conflicts.filter((each) => samePlace(each, app.place))) {
    outline(pen, pathThrough(stroke.points), "#ff9388");
  }
  if (pointer.line) outline(pen, pathThrough(pointer.line));
  if (app.cutAt) {
    const [[x, y], cross] = [app.cutAt.map((at) => at + 0.5), new Path2D()];
    cross.addPath(
      pathThrough([
        [0, y],
        [app.info.width, y],
      ]),
    );
    cross.addPath(
      pathThrough([
        [x, 0],
        [x, app.info.height],
      ]),
    );
    outline(pen, cross, "#ffe27a");
  }
  if (pointer.corners.length) {
    path.addPath(pathThrough([...pointer.corners, pointer.at ?? pointer.corners[0]]));
    circle(pointer.corners[0], 5 / view.scale);
  } else if (pointer.at && ["brush", "eraser"].includes(canvas.dataset.tool)) {
    circle(pointer.at, pointer.size / 2);
  }
  outline(pen, path, app.tool === "eraser" ? "#fff" : classOf(app.label)?.colour);
}

function draw() {
  for (const name of stale) {
    const pen = $(name).getContext("2d");
    pen.reset();
    if (app.info) PAINTERS[name](pen);
  }
  stale.clear();
  for (const [kind, layer] of Object.entries(layers)) {
    canvas.dataset[kind] = layer.isShown && layer.held.values ? layer.held.version : "";
  }
}

function redraw(...names) {
  if (!stale.size) requestAnimationFrame(draw);
  for (const name of names) stale.add(name);
}

on("state", () => {
  const now = JSON.stringify([
    app.state.classes.map((each) => each.colour),
    app.state.live.ready,
    app.state.full?.classes,
  ]);
  if (now !== colouring) redraw("map", "ink");
  colouring = now;
});
on("view place", () => redraw(...Object.keys(PAINTERS)));
on("tiles", () => redraw("picture"));
on("model", () => redraw("map"));
on("layers", (kind) => redraw("map", ...(kind === "labels" ? ["ink"] : [])));
on("label pointer outbox cutAt", () => redraw("view"));
on("pointer outbox", () => looseInk() !== drawnStrokes && redraw("ink"));
