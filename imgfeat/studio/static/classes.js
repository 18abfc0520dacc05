// The list of classes, with each one's held-out score.

import { $, app, choose, classOf, complain, element, on, percent, setText } from "./app.js";
import { sendInTurn } from "./outbox.js";

const rows = new Map();
let isAdding = false;

export function pickClass(number) {
  choose("label", number);
  if (!["brush", "polygon", "fill", "outline"].includes(app.tool)) choose("tool", "brush");
}

async function change(number, fields) {
  await sendInTurn("change-class", { number, ...fields }).catch((error) => {
    complain(error);
    rows.get(number).shown = null;
    showClasses();
  });
}

function remove(number) {
  const { name, px: used, waiting } = classOf(number);
  const px = used + waiting;
  const question = `Remove “${name}” and erase its ${px.toLocaleString("en")} labelled pixels in all images?`;
  if (!px || confirm(question)) sendInTurn("remove-class", { number }).catch(complain);
}

function newRow(number) {
  const row = {
    key: element("kbd"),
    colour: element("input", { type: "color", title: "Change the colour" }),
    name: element("input", {
      className: "name",
      spellcheck: false,
      maxLength: 200,
      ariaLabel: "Class name",
      title: "Click to rename this class",
    }),
    gap: element("span", { className: "spacer" }),
    count: element(
      "button",
      {
        className: "quiet count",
        title: "Count this class as separate objects",
        ariaLabel: "Count objects",
      },
      "#",
    ),
    bar: element("span", { className: "bar" }, element("i")),
    score: element("span", { className: "score" }),
    remove: element("button", { className: "quiet remove", title: "Remove this class" }, "✕"),
  };
  row.whole = element("div", { className: "class", role: "radio" }, ...Object.values(row));
  row.whole.addEventListener("click", ({ target }) => target !== row.remove && pickClass(number));
  row.remove.onclick = () => remove(number);
  row.count.onclick = () => change(number, { countable: !classOf(number).countable });
  row.colour.onchange = () => change(number, { colour: row.colour.value });
  row.name.onchange = () => change(number, { name: row.name.value });
  // The first click selects the whole name, so that typing replaces it.
  row.name.addEventListener("mousedown", (event) => {
    if (document.activeElement === row.name) return;
    event.preventDefault();
    row.name.focus();
  });
  row.name.onfocus = () => row.name.select();
  row.name.onkeydown = ({ key }) => {
    if (key === "Escape") row.name.value = classOf(number).name;
    if (key === "Enter" || key === "Escape") row.name.blur();
  };
  return row;
}

function showRow(row, { number, name, colour, px, countable }, index) {
  if (row.shown !== colour + name) {
    [row.shown, row.colour.value, row.name.value] = [colour + name, colour, name];
  }
  const score = app.state.feedback.scores[number] ?? null;
  const isScoring = app.state.feedback.revision !== app.state.revision;
  const instead = !px ? "not painted" : isScoring || !app.state.live.ready ? "" : "needs 2 strokes";
  row.count.ariaPressed = countable;
  row.whole.ariaChecked = number === app.label;
  row.whole.title = `${px.toLocaleString("en")} pixels labelled`;
  row.key.style.visibility = index < 9 ? "" : "hidden";
  row.bar.hidden = score === null;
  Object.assign(row.bar.firstChild.style, { width: percent(score), background: colour });
  row.score.classList.toggle("none", score === null);
  setText(row.key, String(index + 1));
  setText(row.score, score === null ? instead : percent(score));
}

function showClasses() {
  const { classes, feedback } = app.state;
  const added = classes.filter(({ number }) => !rows.has(number));
  for (const { number } of added) rows.set(number, newRow(number));
  if (added.length || rows.size !== classes.length) {
    for (const number of rows.keys()) if (!classOf(number)) rows.delete(number);
    $("classes").replaceChildren(...classes.map(({ number }) => rows.get(number).whole));
  }
  if (!classOf(app.label)) app.label = classes[0].number;
  classes.forEach((each, index) => showRow(rows.get(each.number), each, index));
  // A mean that leaves classes out would flatter the model.
  const isScored = ({ number, px }) => !px || Number.isFinite(feedback.scores[number]);
  const hasMean = feedback.mean !== null && classes.every(isScored);
  setText($("score-note"), hasMean ? `mean ${percent(feedback.mean)} on held-out labels` : "");
  if (isAdding && added.length) {
    isAdding = false;
    pickClass(added[0].number);
    rows.get(added[0].number).name.focus();
  }
}

$("add-class").onclick = () => {
  isAdding = true;
  sendInTurn("add-class").catch(complain);
};
on("state label", showClasses);
