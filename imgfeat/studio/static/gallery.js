// The thumbnails. Only those in sight are in the page, so a long list slows nothing down.

import { $, address, app, element, on } from "./app.js";
import { open } from "./opening.js";

const CARD_HEIGHT = 116;
const BEYOND_SIGHT = 2;
const cards = new Map(); // those that have been in sight
let listed = []; // the ids that pass the filter
let isLoading = false;

export function card(name, source, onclick) {
  const picture = element("img", source ? { src: source, alt: "" } : { alt: "" });
  const caption = element("span", {}, name.split("/").at(-1));
  return element("button", { className: "card", title: name, onclick }, picture, caption);
}

const firstLabelled = (image) => app.state.labelled.find(([each]) => each === image)?.[1];
const openImage = (image) => open({ image, plane: firstLabelled(image) ?? 0 });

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
  picture.src = address("thumbnail", { image: picture.parentElement.value });
  await picture.decode().catch(() => {
    picture.removeAttribute("src");
    picture.parentElement.classList.add("broken");
  });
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
    each.classList.toggle("labelled", firstLabelled(each.value) !== undefined);
  }
  loadPictures();
}

function filter() {
  const wanted = $("filter").value.toLowerCase();
  listed = [...app.names.keys()].filter((id) => app.names.get(id).toLowerCase().includes(wanted));
  $("cards").style.height = `${listed.length * CARD_HEIGHT}px`;
  $("gallery").scrollTop = 0;
  show();
}

export function buildGallery() {
  const count = app.names.size;
  $("filter").placeholder = count > 1 ? `Filter ${count.toLocaleString("en")} images` : "1 image";
  $("filter").oninput = filter;
  $("gallery").onscroll = window.onresize = show;
  filter();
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
on("image state", show);
