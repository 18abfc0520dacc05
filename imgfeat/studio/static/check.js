// Naming the class at each check point, one key for each. The page never learns the prediction.

import {
  $,
  address,
  app,
  asJson,
  buttonWithKey,
  complain,
  element,
  fetchAndRead,
  on,
  post,
  press,
  setText,
} from "./app.js";
import "./contrast.js";
import { open, stepPlane } from "./opening.js";
import { drawTiles, isLoadingTiles } from "./tiles.js";
import { canvas, centreOn, panBy, view } from "./view.js";

const KEYS = "123456789abdeghijklmnopqrtuvwxyz"; // without those that the page uses otherwise
const FIRST_SCALE = 4;
const [GAP, ARM] = [7, 34]; // of the cross, on screen

app.project = await fetchAndRead(address("project"), asJson);
app.state = { labelled: [] };
const { points, classes, other, skip, file, command } = app.project;
let current = Math.max(
  points.findIndex((each) => !each.answer),
  0,
);
let isReady = false; // an answer counts only while its point is on screen

function draw() {
  const [picture, pen] = [$("picture").getContext("2d"), canvas.getContext("2d")];
  picture.reset();
  pen.reset();
  canvas.dataset.point = "";
  if (!app.info || !isReady) return;
  drawTiles(picture);
  const { x, y, plane, number } = points[current];
  const [half, isOwnPlane] = [view.scale / 2, plane === app.place.plane];
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.translate(view.x + x * view.scale + half, view.y + y * view.scale + half);
  const cross = new Path2D();
  for (const [across, down] of [
    [1, 0],
    [-1, 0],
    [0, 1],
    [0, -1],
  ]) {
    cross.moveTo(across * (half + GAP), down * (half + GAP));
    cross.lineTo(across * (half + ARM), down * (half + ARM));
  }
  if (half > GAP / 2) cross.rect(-half - 1, -half - 1, 2 * half + 2, 2 * half + 2);
  pen.setLineDash(isOwnPlane ? [] : [3, 5]);
  for (const [strokeStyle, lineWidth] of [
    ["#000", 4],
    ["#ffe27a", 2],
  ]) {
    Object.assign(pen, { strokeStyle, lineWidth }).stroke(cross);
  }
  if (!isLoadingTiles()) canvas.dataset.point = number;
}

function showProgress() {
  const named = points.filter((each) => each.answer).length;
  const skipped = points.filter((each) => each.answer === skip).length;
  const next =
    named < points.length ? "You can stop, and carry on later." : "All done. For the scores, run:";
  Object.assign($("check-progress"), { max: points.length, value: named });
  setText(
    $("check-note"),
    `${named} of ${points.length} answered${skipped ? `, ${skipped} of them skipped` : ""}. ${next}`,
  );
  $("commands").hidden = named < points.length;
  setText($("point-title"), `Point ${current + 1} of ${points.length}`);
  press("#answers button", ({ answer }) => answer === points[current].answer);
}

async function goTo(index) {
  if (!points[index]) return;
  const [point, scale] = [points[index], view.isFitted ? FIRST_SCALE : view.scale];
  [current, isReady] = [index, false];
  showProgress();
  await open({ image: point.image, plane: point.plane });
  if (current !== index) return;
  isReady = true;
  setText($("where"), app.info ? `${point.name} · x ${point.x}, y ${point.y}` : app.unreadable);
  if (app.info) centreOn(point.x + 0.5, point.y + 0.5, scale);
  else draw();
}

async function answerWith(answer) {
  const point = points[current];
  if (!isReady || (answer !== skip && !canvas.dataset.point)) return;
  isReady = false;
  try {
    await post("name-point", { number: point.number, answer });
  } catch (error) {
    isReady = true;
    setText(Object.assign($("saving"), { title: error.message }), "Not saved; answer again");
    $("saving").dataset.state = "failed";
    return complain(error);
  }
  point.answer = answer;
  setText($("saving"), `Saved in ${file}`);
  $("saving").dataset.state = "saved";
  const left = [...points.keys()].filter((at) => !points[at].answer);
  goTo(left.find((at) => at > current) ?? left[0] ?? current);
}

function answerButton(key, answer, text, colour) {
  const swatch = element("i");
  swatch.style.background = colour ?? "none";
  const parts = [element("kbd", {}, key?.toUpperCase() ?? ""), swatch, text];
  const button = element("button", { onclick: () => answerWith(answer) }, ...parts);
  Object.assign(button.dataset, { key, answer });
  return button;
}

$("answers").replaceChildren(
  ...classes.map(({ name, colour }, at) => answerButton(KEYS[at], name, name, colour)),
  answerButton("0", other, "None of these"),
  answerButton("s", skip, "Cannot tell: skip it"),
);
$("previous").onclick = () => goTo(current - 1);
$("next").onclick = () => goTo(current + 1);
canvas.onpointerdown = ({ pointerId }) => canvas.setPointerCapture(pointerId);
canvas.onpointermove = ({ buttons, movementX, movementY }) =>
  buttons && panBy(movementX, movementY);
addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey || event.repeat || event.target.type === "number") return;
  if (key === "," || key === ".") return stepPlane(key === "," ? -1 : 1);
  const button = buttonWithKey(key);
  if (button) event.preventDefault();
  button?.click();
});
on("view place tiles", draw);
setText($("saving"), `Answers are saved in ${file}`);
setText($("score-command"), command);
goTo(current);
