// The figures that Segment all found, and links to its report and tables.

import {
  $,
  address,
  app,
  asJson,
  byName,
  complain,
  element,
  fetchAndRead,
  get,
  on,
  plural,
  setText,
} from "./app.js";
import { openImage } from "./gallery.js";

let shown = null;

const share = (value) => (value === null ? "" : `${(100 * value).toFixed(1)}%`);
const count = (value) => value?.toLocaleString("en") ?? "";
const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));

async function showOwn() {
  const { maps } = app.state;
  const wanted = maps && app.place && `${maps.version} ${maps.files} ${app.place.image}`;
  $("figures").hidden = !maps;
  if (wanted === shown || !(shown = wanted)) return;
  const url = address("figures", { image: app.place.image });
  const found = await fetchAndRead(url, asJson, () => wanted === shown).catch(({ message }) => ({
    rows: [],
    message,
  }));
  if (!found || wanted !== shown) return;
  const [own] = found.rows;
  const hasCounts = own?.counts.some((each) => each !== null);
  const rows = own
    ? [
        row("th", [own.name, "share", hasCounts ? "objects" : ""]),
        ...found.classes.map((name, at) =>
          row("td", [name, share(own.shares[at]), count(own.counts[at])]),
        ),
      ]
    : [row("th", [found.message ?? "This image has not been segmented with that model."])];
  $("own-figures").replaceChildren(...rows);
  setText($("figures-source"), `in ${maps.folder}/`);
  const link = (name) => element("a", { href: `maps/${name}`, target: "_blank" }, name);
  const table = element("button", { className: "quiet", onclick: showAll }, "All images");
  $("links").replaceChildren(table, ...maps.files.map(link));
}

async function showAll() {
  const found = await get("figures").catch(complain);
  if (!found) return;
  const { classes, rows, total } = found;
  const counted = [...classes.keys()].filter((at) => rows.some((each) => each.counts[at] !== null));
  const line = ({ image, name, shares, counts }) => {
    const onclick = () => openImage(image, $("table").hidePopover());
    const first = element(
      "button",
      { className: "quiet", onclick, disabled: !app.names.has(image) },
      name,
    );
    return row("td", [first, ...shares.map(share), ...counted.map((at) => count(counts[at]))]);
  };
  $("all-figures").replaceChildren(
    row("th", ["Image", ...classes, ...counted.map((at) => `${classes[at]} objects`)]),
    ...rows.sort((a, b) => byName(a.name, b.name)).map(line),
  );
  const rest = total - rows.length;
  setText($("table-note"), rest ? `summary.csv has ${plural(rest, "more image")}.` : "");
  $("table").showPopover();
}

on("state place", showOwn);
