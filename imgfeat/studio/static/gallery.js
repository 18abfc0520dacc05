// The thumbnails. Only those in sight are in the page, so a long list slows nothing down.

import { $, address, app, element, loadPicture, on, plural } from "./app.js";
import { open } from "./opening.js";

const CARD_HEIGHT = 116;
const BEYOND_SIGHT = 2;
const STAGES = ["accepted", "painted", "reviewed"];
const FILTERS = {
  all: () => true,
  unlabelled: (stage) => !stage,
  accepted: (stage) => stage === "accepted",
  unreviewed: (stage) => stage !== "reviewed",
  reviewed: (stage) => stage === "reviewed",
};
const cards = new Map(); // those that have been in sight
let listed = []; // the ids that pass the filter
let isLoading = false;
let progress = new Map();

export function card(name, source, onclick) {
  const picture = element("img", { alt: "" });
  if (source) loadPicture(picture, source).catch(() => null);
  // Right to left, so that a long path loses its start and keeps the file's name.
  const caption = element("span", { dir: "rtl" }, element("bdi", { dir: "ltr" }, name));
  return element("button", { className: "card", title: name, onclick }, picture, caption);
}

// An image is as far as the least finished of its labelled planes.
function progressByImage() {
  const found = new Map();
  for (const [image, , stage] of app.state.labelled) {
    if (!(STAGES.indexOf(found.get(image) ?? "reviewed") < STAGES.indexOf(stage)))
      found.set(image, stage);
  }
  return found;
}

const firstLabelled = (image) => app.state.labelled.find(([each]) => each === image)?.[1];
export const openImage = (image) => open({ image, plane: firstLabelled(image) ?? 0 });

function cardOf(image) {
  if (!cards.has(image)) {
    const made = card(app.names.get(image), null, () => openImage(image));
    made.value = image;
    made.style.height = `${CARD_HEIGHT}px`;
    cards.set(image, made);
  }
  return cards.get(image);
}

// One at a time, as a large image takes long and strokes need the connections.
async function loadPictures() {
  const picture = $("cards").querySelector(".card:not(.broken) img:not([src])");
  if (isLoading || !picture) return;
  isLoading = true;
  const source = address("thumbnail", { image: picture.parentElement.value });
  await loadPicture(picture, source).catch(() => picture.parentElement.classList.add("broken"));
  isLoading = false;
  loadPictures();
}

function show() {
  const { scrollTop, clientHeight } = $("gallery");
  const first = Math.max(Math.floor(scrollTop / CARD_HEIGHT) - BEYOND_SIGHT, 0);
  const last = Math.ceil((scrollTop + clientHeight) / CARD_HEIGHT) + BEYOND_SIGHT;
  const [inSight, before] = [listed.slice(first, last).map(cardOf), $("cards").children];
  $("cards").style.paddingTop = `${first * CARD_HEIGHT}px`;
  if (inSight.length !== before.length || inSight.some((each, at) => each !== before[at])) {
    $("cards").replaceChildren(...inSight);
  }
  for (const each of inSight) {
    each.ariaPressed = each.value === app.place?.image;
    each.dataset.stage = progress.get(each.value) ?? "";
  }
  loadPictures();
}

// The open image stays listed, so that the arrow keys go on from it once it is reviewed.
function filter() {
  const [wanted, passes] = [$("filter").value.toLowerCase(), FILTERS[$("stage-filter").value]];
  listed = [...app.names.keys()].filter(
    (id) =>
      app.names.get(id).toLowerCase().includes(wanted) &&
      (passes(progress.get(id)) || (id === app.place?.image && listed.includes(id))),
  );
  $("cards").style.height = `${listed.length * CARD_HEIGHT}px`;
  show();
}

function followLabels() {
  const [before, stages] = [progress, (map) => [...map].join()];
  progress = progressByImage();
  if (stages(progress) !== stages(before)) filter();
  const reviewed = [...progress].filter(([id, stage]) => stage === "reviewed" && app.names.has(id));
  $("stage-filter").options[0].text = reviewed.length
    ? `All (${reviewed.length} reviewed)`
    : "All images";
}

export function stepImage(by) {
  const image = listed[listed.indexOf(app.place?.image) + by];
  if (image) openImage(image);
}

on("image", () => {
  const [gallery, top] = [$("gallery"), listed.indexOf(app.place.image) * CARD_HEIGHT];
  const lowest = top + CARD_HEIGHT - gallery.clientHeight;
  if (top >= 0) gallery.scrollTop = Math.min(Math.max(gallery.scrollTop, lowest), top);
});
on("image", filter);
on("state", followLabels);
on("project", () => {
  cards.clear();
  $("filter").placeholder = `Filter ${plural(app.names.size, "image")}`;
  filter();
});
$("filter").oninput = $("stage-filter").onchange = () => {
  listed = [];
  $("gallery").scrollTop = 0;
  filter();
};
$("gallery").onscroll = window.onresize = () => app.state && show();
