// Opening an image, and going through its planes.

import {
  $,
  address,
  app,
  asJson,
  choose,
  clamp,
  element,
  emit,
  fetchAndRead,
  on,
  samePlace,
} from "./app.js";
import { fit } from "./view.js";

const AXES = { T: "Time", Z: "Depth", I: "Plane" };
let latest = null;

export async function open(place, isChanged = false) {
  const isThere = samePlace(place, app.place) && app.info && !isChanged;
  latest = place;
  if (isThere) return;
  if (place.image !== app.place?.image || !app.info || isChanged) {
    const asking = fetchAndRead(
      address("image", { image: place.image }),
      asJson,
      () => latest === place,
    );
    const info = await asking.catch((error) => error);
    if (latest !== place) return;
    const isRead = !(info instanceof Error);
    Object.assign(app, {
      place,
      info: isRead ? info : null,
      unreadable: info.message,
      display: "",
    });
    fit(); // before the image has display settings, or tiles would be fetched for the last one's view
    emit("image");
  }
  history.replaceState(null, "", `#${place.image}/${place.plane}`);
  choose("place", place);
}

export function stepPlane(by) {
  const count = Object.values(app.info?.stack ?? {}).reduce((a, b) => a * b, 1);
  open({ ...app.place, plane: clamp(app.place.plane + by, 0, count - 1) });
}

// Planes are numbered through the axes, the last one fastest.
export function axesOf(stack) {
  const sizes = Object.values(stack);
  return Object.keys(stack).map((name, index) => {
    const stride = sizes.slice(index + 1).reduce((a, b) => a * b, 1);
    const position = (plane = app.place.plane) => Math.floor(plane / stride) % sizes[index];
    return { letter: name, name: AXES[name] ?? name, size: sizes[index], stride, position };
  });
}

let showPositions = [];

function buildStack() {
  showPositions = [];
  const sliders = axesOf(app.info?.stack ?? {}).map(({ name, size, stride, position }) => {
    const [slider, output] = [
      element("input", { type: "range", max: size - 1 }),
      element("output"),
    ];
    slider.oninput = () => stepPlane((slider.valueAsNumber - position()) * stride);
    const ticks = element("datalist", { id: `labelled-${stride}-${size}` });
    slider.setAttribute("list", ticks.id);
    showPositions.push(() => {
      const labelled = app.state.labelled.filter(([image]) => image === app.place.image);
      ticks.replaceChildren(...labelled.map(([, plane]) => new Option("", position(plane))));
      slider.value = position();
      output.value = `${position() + 1} / ${size}`;
    });
    return element(
      "label",
      { className: "slider", title: "Ticks mark planes with labels" },
      name,
      slider,
      ticks,
      output,
    );
  });
  $("stack").replaceChildren(...sliders);
  $("stack").hidden = !sliders.length;
}

on("image", buildStack);
on("place state", () => showPositions.forEach((show) => show()));
