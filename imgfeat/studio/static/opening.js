// Opening an image, and the controls that belong to it: planes, channels and contrast.

import { $, app, choose, clamp, element, emit, get, on, samePlace } from "./app.js";
import { fit } from "./view.js";

const AXES = { T: "Time", Z: "Depth", I: "Plane" };
const displays = new Map(); // the contrast that was set, by kind of image
let latest = null;

export async function open(place) {
  if (samePlace(place, app.place)) return;
  latest = place;
  if (place.image !== app.place?.image || !app.info) {
    const info = await get("image", place).catch((error) => error);
    if (latest !== place) return;
    const isRead = !(info instanceof Error);
    Object.assign(app, { place, info: isRead ? info : null, unreadable: info.message, display: "" });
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
function axesOf(stack) {
  const sizes = Object.values(stack);
  return Object.keys(stack).map((name, index) => {
    const stride = sizes.slice(index + 1).reduce((a, b) => a * b, 1);
    const position = (plane = app.place.plane) => Math.floor(plane / stride) % sizes[index];
    return { name: AXES[name] ?? name, size: sizes[index], stride, position };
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

const kindOfImage = () =>
  JSON.stringify([app.info.type, app.info.channels.map((each) => each.name)]);

function applyDisplay(settings) {
  const shown = settings.filter((each) => each.isShown);
  const isFull = shown.length === app.project.tints.length;
  for (const [index, box] of $("channels").querySelectorAll("[type=checkbox]").entries()) {
    const tint = app.project.tints[shown.length - 1][shown.indexOf(settings[index])];
    box.disabled = tint ? shown.length === 1 : isFull;
    box.parentElement.style.color = tint
      ? `color-mix(in srgb, rgb(${tint}), white 45%)`
      : "var(--dim)";
  }
  choose(
    "display",
    JSON.stringify(shown.map((each) => [settings.indexOf(each), each.black, each.white])),
  );
}

function channelRow({ name, lowest, highest }, setting, changed) {
  const box = element("input", { type: "checkbox", checked: setting.isShown });
  box.onchange = () => changed((setting.isShown = box.checked));
  const step = app.info.type.startsWith("float") ? "any" : 1;
  const tidy = (value) => (step === 1 ? Math.round(value) : Number(value.toPrecision(5)));
  const ends = ["black", "white"].flatMap((end) => {
    const shared = { step, title: `The value shown as ${end}`, ariaLabel: `${name}: ${end}` };
    const slider = element("input", { type: "range", min: lowest, max: highest, ...shared });
    const number = element("input", { type: "number", ...shared });
    slider.value = number.value = tidy(setting[end]);
    slider.oninput = number.onchange = ({ target }) => {
      if (!Number.isFinite(target.valueAsNumber)) return;
      changed((setting[end] = slider.value = number.value = tidy(target.valueAsNumber)));
    };
    return [slider, number];
  });
  return element(
    "div",
    { className: "channel" },
    element("label", { title: name }, box, name),
    ...ends,
  );
}

function buildChannels() {
  if (!app.info) return $("channels").replaceChildren();
  const { channels } = app.info;
  const usual = channels.map(({ black, white }, index) => {
    return { black, white, isShown: index < app.project.usuallyShown };
  });
  const settings = displays.get(kindOfImage()) ?? usual;
  const changed = () => {
    displays.set(kindOfImage(), settings);
    applyDisplay(settings);
  };
  $("channels").replaceChildren(
    ...channels.map((each, at) => channelRow(each, settings[at], changed)),
  );
  applyDisplay(settings);
}

$("contrast-button").onclick = () => {
  $("contrast-button").ariaPressed = $("contrast").hidden;
  $("contrast").hidden = !$("contrast").hidden;
};
$("auto-contrast").onclick = () => {
  if (app.info) displays.delete(kindOfImage());
  buildChannels();
};
on("image", buildStack);
on("image", buildChannels);
on("place state", () => showPositions.forEach((show) => show()));
