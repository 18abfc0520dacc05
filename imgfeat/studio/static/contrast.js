// Channels and contrast. What is set holds for all images of a kind, and is kept in the browser.

import { $, app, choose, complain, element, get, on, recall, remember, storageKey } from "./app.js";

const kindOfImage = () =>
  JSON.stringify([app.info.type, app.info.channels.map((each) => each.name)]);

function keep(settings) {
  remember(storageKey("contrast"), { ...recall("contrast"), [kindOfImage()]: settings });
}

function applyDisplay(settings) {
  const shown = settings.filter((each) => each.isShown);
  for (const [index, box] of $("channels").querySelectorAll("[type=checkbox]").entries()) {
    const { isShown } = settings[index];
    box.disabled = shown.length === (isShown ? 1 : app.project.mostShown);
    box.parentElement.style.color = isShown
      ? `color-mix(in srgb, rgb(${app.info.channels[index].tint}), white 45%)`
      : "var(--dim)";
  }
  const levels = shown.map((each) => [settings.indexOf(each), each.black, each.white]);
  choose("display", JSON.stringify(levels));
}

function channelRow({ name, lowest, highest }, setting, changed) {
  const box = element("input", { type: "checkbox", checked: setting.isShown });
  box.onchange = () => changed((setting.isShown = box.checked));
  const [min, max] = [Math.min(lowest, setting.black), Math.max(highest, setting.white)];
  const step = app.info.type.startsWith("float") ? "any" : 1;
  const tidy = (value) => (step === 1 ? Math.round(value) : Number(value.toPrecision(5)));
  const ends = ["black", "white"].flatMap((end) => {
    const shared = { step, title: `The value shown as ${end}`, ariaLabel: `${name}: ${end}` };
    const slider = element("input", { type: "range", min: tidy(min), max: tidy(max), ...shared });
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

function currentSettings() {
  const usual = app.info.channels.map(({ black, white }, index) => {
    return { black, white, isShown: index < app.project.usuallyShown };
  });
  return recall("contrast")?.[kindOfImage()] ?? usual;
}

function buildChannels() {
  if (!app.info) return $("channels").replaceChildren();
  const settings = currentSettings();
  const changed = () => {
    keep(settings);
    applyDisplay(settings);
  };
  $("channels").replaceChildren(
    ...app.info.channels.map((each, at) => channelRow(each, settings[at], changed)),
  );
  $("plane-contrast").hidden = !Object.keys(app.info.stack).length;
  applyDisplay(settings);
}

async function fitPlane() {
  const { place, info } = app;
  const { channels } = await get("image", place);
  if (app.info !== info) return;
  const shown = currentSettings().map((each) => each.isShown);
  keep(channels.map(({ black, white }, at) => ({ black, white, isShown: shown[at] })));
  buildChannels();
}

$("contrast-button").onclick = () => {
  $("contrast-button").ariaPressed = $("contrast").hidden;
  $("contrast").hidden = !$("contrast").hidden;
};
$("auto-contrast").onclick = () => {
  if (app.info) keep(undefined);
  buildChannels();
};
$("plane-contrast").onclick = () => fitPlane().catch(complain);
on("image", buildChannels);
