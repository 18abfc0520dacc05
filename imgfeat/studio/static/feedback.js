// The embedding's scatter plot, and the image to label next.

import { $, address, app, classOf, element, on, percent } from "./app.js";
import { card } from "./gallery.js";
import { open } from "./opening.js";

const MARGIN = 16;
let shownDots, shownNext;

function drawScatter() {
  const plot = $("scatter");
  const [pen, { dots }] = [plot.getContext("2d"), app.state.feedback];
  const wanted = dots.join() + app.state.classes.map((each) => each.colour);
  if (wanted === shownDots) return;
  shownDots = wanted;
  pen.reset();
  if (!dots.length) {
    Object.assign(pen, {
      fillStyle: "#9aa3b0",
      font: `24px ${getComputedStyle(plot).fontFamily}`,
      textAlign: "center",
    });
    return pen.fillText("Nothing yet", plot.width / 2, plot.height / 2 + 8);
  }
  pen.globalAlpha = 0.7;
  for (const [x, y, label] of dots) {
    pen.fillStyle = classOf(label)?.colour ?? "transparent";
    pen.beginPath();
    pen.arc(
      MARGIN + x * (plot.width - 2 * MARGIN),
      MARGIN + y * (plot.height - 2 * MARGIN),
      3,
      0,
      2 * Math.PI,
    );
    pen.fill();
  }
}

function whyNoSuggestion(labelled) {
  if ([...app.names.keys()].every((id) => labelled.has(id)))
    return "Every image has labels. Uncertainty (U) shows where to add more.";
  if (!app.state.live.ready)
    return "Once two classes are painted: the image that the model is least sure of.";
  return app.state.feedback.revision === app.state.revision
    ? "No other image fits this model."
    : "Looking…";
}

function showNext() {
  const labelled = new Set(app.state.labelled.map(([image]) => image));
  const [image, plane, uncertainty] =
    app.state.feedback.suggestions.find(([each]) => !labelled.has(each) && app.names.has(each)) ??
    [];
  const wanted = image ?? whyNoSuggestion(labelled);
  if (wanted !== shownNext) {
    const picture = () =>
      card(app.names.get(image), address("thumbnail", { image, plane }), () =>
        open({ image, plane }),
      );
    $("next").replaceChildren(image ? picture() : element("p", { className: "note" }, wanted));
  }
  if (image)
    $("next").firstChild.title = `${app.names.get(image)}: mean uncertainty ${percent(uncertainty)}`;
  shownNext = wanted;
}

on("state", drawScatter);
on("state", showNext);
