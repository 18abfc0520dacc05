// The thumbnails.

import { $, address, app, element, on } from "./app.js";
import { open } from "./opening.js";

const cards = new Map();
const waiting = new Set(); // in sight and without a picture
let isLoading = false;
let marked = new Set();

export function card(name, source, onclick) {
  const picture = element("img", source ? { src: source, alt: "" } : { alt: "" });
  const caption = element("span", {}, name.split("/").at(-1));
  return element("button", { className: "card", title: name, onclick }, picture, caption);
}

// One at a time, as a huge image takes long and strokes need the connections.
async function loadPictures() {
  if (isLoading) return;
  isLoading = true;
  for (const each of waiting) {
    waiting.delete(each);
    sight.unobserve(each);
    const picture = each.firstChild;
    picture.src = address("thumbnail", { image: each.value });
    await picture.decode().catch(() => {
      picture.removeAttribute("src");
      each.classList.add("broken");
    });
  }
  isLoading = false;
}

const sight = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries)
      waiting[isIntersecting ? "add" : "delete"](target);
    loadPictures();
  },
  { root: $("gallery"), rootMargin: "200px" },
);

export function buildGallery() {
  for (const [image, name] of app.names) {
    const firstLabelled = () => app.state.labelled.find((place) => place[0] === image)?.[1] ?? 0;
    const made = card(name, null, () => open({ image, plane: firstLabelled() }));
    made.value = image;
    cards.set(image, made);
    $("gallery").append(made);
    sight.observe(made);
  }
  const count = app.names.size;
  $("filter").placeholder = count > 1 ? `Filter ${count.toLocaleString("en")} images` : "1 image";
}

export function stepImage(by) {
  const listed = [...cards.values()].filter((each) => !each.hidden);
  listed[listed.indexOf(cards.get(app.place?.image)) + by]?.click();
}

$("filter").oninput = () => {
  const wanted = $("filter").value.toLowerCase();
  for (const each of cards.values()) each.hidden = !each.title.toLowerCase().includes(wanted);
};
on("image", () => {
  $("gallery").querySelector("[aria-pressed]")?.removeAttribute("aria-pressed");
  cards.get(app.place.image).ariaPressed = true;
  cards.get(app.place.image).scrollIntoView({ block: "nearest" });
});
on("state", () => {
  const labelled = new Set(app.state.labelled.map(([image]) => image));
  for (const image of [...marked, ...labelled])
    cards.get(image).classList.toggle("labelled", labelled.has(image));
  marked = labelled;
});
