// Puts the image, its layers and the gesture in progress on the canvas.

import { $, app, classOf, on, samePlace } from "./app.js";
import { layers } from "./layers.js";
import { outbox } from "./outbox.js";
import { drawTiles } from "./tiles.js";
import { hand } from "./tools.js";
import { canvas, view } from "./view.js";

const context = canvas.getContext("2d");
const below = document.createElement("canvas"); // the image and the model's layers
const ink = document.createElement("canvas"); // the labels, which an eraser must cut through
let isRequested = false;
let isBelowStale = true;

function cleared(target) {
  if (target.width !== canvas.width || target.height !== canvas.height) {
    Object.assign(target, { width: canvas.width, height: canvas.height });
  }
  const pen = target.getContext("2d");
  pen.reset();
  return pen;
}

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

function outline(path, colour = "#fff") {
  for (const [style, width] of [["#000a", 3.5], [colour, 1.5]]) {
    Object.assign(context, { strokeStyle: style, lineWidth: width / view.scale });
    context.stroke(path);
  }
}

function drawBelow() {
  const pen = cleared(below);
  drawTiles(pen);
  pen.globalAlpha = $("opacity").valueAsNumber;
  layers.prediction.draw(pen);
  pen.globalAlpha = 1;
  layers.uncertainty.draw(pen);
  isBelowStale = false;
}

function drawInk() {
  const pen = cleared(ink);
  const { labels } = layers;
  labels.draw(pen);
  outbox.strokes = outbox.strokes.filter((each) => !(each.edition <= labels.held?.version));
  inImagePixels(pen);
  pen.rect(0, 0, app.info.width, app.info.height);
  pen.clip();
  for (const stroke of [...(app.shown.labels ? outbox.strokes : []), hand.stroke]) {
    if (!samePlace(stroke, app.place)) continue;
    pen.globalCompositeOperation = stroke.label ? "source-over" : "destination-out";
    pen.strokeStyle = pen.fillStyle = classOf(stroke.label)?.colour ?? "#000";
    pen.lineWidth = Math.max(stroke.width ?? 0, 1 / view.scale);
    if (stroke.width) pen.stroke(pathThrough(stroke.points));
    else pen.fill(pathThrough(stroke.points), "evenodd");
  }
}

function drawGesture() {
  const path = new Path2D();
  const circle = ([x, y], radius) => {
    path.moveTo(x + radius, y);
    path.arc(x, y, radius, 0, 2 * Math.PI);
  };
  if (hand.box) {
    const box = new Path2D();
    box.rect(...hand.box);
    outline(box);
  }
  if (hand.corners.length) {
    path.addPath(pathThrough([...hand.corners, hand.at ?? hand.corners[0]]));
    circle(hand.corners[0], 5 / view.scale);
  } else if (hand.at && ["brush", "eraser"].includes(canvas.dataset.tool)) {
    circle(hand.at, hand.size / 2);
  }
  outline(path, app.tool === "eraser" ? "#fff" : classOf(app.label)?.colour);
}

function draw() {
  isRequested = false;
  context.reset();
  if (!app.info) return;
  if (isBelowStale) drawBelow();
  drawInk();
  context.drawImage(below, 0, 0);
  context.globalAlpha = 0.9;
  context.drawImage(ink, 0, 0);
  context.globalAlpha = 1;
  inImagePixels(context);
  drawGesture();
  for (const [kind, layer] of Object.entries(layers)) {
    canvas.dataset[kind] = layer.isShown && layer.held.values ? layer.held.version : "";
  }
}

function redraw() {
  if (!isRequested) requestAnimationFrame(draw);
  isRequested = true;
}

function redrawAll() {
  isBelowStale = true;
  redraw();
}

let appearance;

on("state", () => {
  const now = JSON.stringify([app.state.classes.map((each) => each.colour), app.state.live.ready]);
  if (now !== appearance) redrawAll();
  appearance = now;
});
on("view place model tiles layers", redrawAll);
on("hand outbox tool label", redraw);
$("opacity").oninput = redrawAll;
