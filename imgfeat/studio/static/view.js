// Which part of the image is in view: screen = image * scale + offset, in CSS pixels.

import { $, all, app, clamp, emit, on, percent, setText } from "./app.js";

const MARGIN = 12;
const CLOSEST = 48;
const KEY_ZOOM = 1.5;

export const canvas = $("view");
export const view = { scale: 1, x: 0, y: 0, isFitted: true };

export function toImage(event) {
  const { left, top } = canvas.getBoundingClientRect();
  return [event.clientX - left - view.x, event.clientY - top - view.y].map((at) => at / view.scale);
}

function fittingScale(width, height) {
  const room = [canvas.clientWidth, canvas.clientHeight].map((side) =>
    Math.max(side - 2 * MARGIN, 1),
  );
  return Math.min(room[0] / width, room[1] / height, CLOSEST);
}

export function centreOn(x, y, scale, isFitted = false) {
  const offsets = { x: canvas.clientWidth / 2 - x * scale, y: canvas.clientHeight / 2 - y * scale };
  Object.assign(view, offsets, { scale, isFitted });
  emit("view");
}

export function fit() {
  if (!app.info) return;
  const { width, height } = app.info;
  centreOn(width / 2, height / 2, fittingScale(width, height), true);
}

// Shows a box with its surroundings, and no more beyond the edge of the image than it must.
export function focusOn([x, y, width, height]) {
  const scale = Math.min(fittingScale(4 * width, 4 * height), 3);
  if (scale <= fittingScale(app.info.width, app.info.height)) return fit();
  const within = (centre, room, length) => {
    const half = Math.min((room / 2 - MARGIN) / scale, length / 2);
    return clamp(centre, half, length - half);
  };
  centreOn(
    within(x + width / 2, canvas.clientWidth, app.info.width),
    within(y + height / 2, canvas.clientHeight, app.info.height),
    scale,
  );
}

export function panBy(dx, dy) {
  Object.assign(view, { x: view.x + dx, y: view.y + dy, isFitted: false });
  emit("view");
}

function zoomBy(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
  if (!app.info) return;
  const farthest = Math.min(fittingScale(app.info.width, app.info.height) / 2, 1);
  const change = clamp(view.scale * factor, farthest, CLOSEST) / view.scale;
  view.scale *= change;
  panBy((x - view.x) * (1 - change), (y - view.y) * (1 - change));
}

// The level that has about one pixel for each `density` of a CSS pixel.
export function levelFor(density) {
  const level = Math.floor(0.4 - Math.log2(view.scale * density));
  return clamp(level, 0, app.project.coarsestLevel);
}

// The tiles of a level that are in view, or null if there are none.
export function tilesInView(level) {
  const side = app.project.tileSide * 2 ** level;
  const span = (offset, room, length) => {
    const first = Math.floor(Math.max(-offset / view.scale, 0) / side);
    return [first, Math.ceil(Math.min((room - offset) / view.scale, length) / side) - first];
  };
  const [row, rows] = span(view.y, canvas.clientHeight, app.info.height);
  const [col, cols] = span(view.x, canvas.clientWidth, app.info.width);
  return rows > 0 && cols > 0 ? { level, row, col, rows, cols } : null;
}

// Draws a picture that starts at a tile's corner, on whole device pixels so that no seams show.
export function drawAt(context, picture, { level, row, col }) {
  const [side, step] = [app.project.tileSide, 2 ** level];
  const at = (pixels, offset) =>
    Math.round((pixels * step * view.scale + offset) * devicePixelRatio);
  const [left, top] = [at(col * side, view.x), at(row * side, view.y)];
  const right = at(col * side + picture.width, view.x);
  const bottom = at(row * side + picture.height, view.y);
  context.imageSmoothingEnabled = step * view.scale < 2.5;
  context.drawImage(picture, left, top, right - left, bottom - top);
}

canvas.addEventListener(
  "wheel",
  (event) => {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
    const pace = event.ctrlKey ? 0.01 : 0.002; // a pinch comes as small steps with Ctrl
    zoomBy(Math.exp(clamp(-pixels * pace, -0.5, 0.5)), event.offsetX, event.offsetY);
  },
  { passive: false },
);

new ResizeObserver(() => {
  for (const each of all("#stage canvas")) {
    each.width = Math.max(Math.round(canvas.clientWidth * devicePixelRatio), 1);
    each.height = Math.max(Math.round(canvas.clientHeight * devicePixelRatio), 1);
  }
  if (view.isFitted) fit();
  emit("view");
}).observe(canvas);

$("fit").onclick = fit;
$("zoom-in").onclick = () => zoomBy(KEY_ZOOM);
$("zoom-out").onclick = () => zoomBy(1 / KEY_ZOOM);
on("view", () => setText($("fit"), percent(view.scale)));
