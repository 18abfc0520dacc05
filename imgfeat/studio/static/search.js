// Searching the collection with a box.

import { $, address, app, element, emit, on, post, setText } from "./app.js";
import { card } from "./gallery.js";
import { isBusy } from "./model.js";
import { open } from "./opening.js";
import { pointer } from "./tools.js";
import { focusOn } from "./view.js";

let latest = null; // the query whose answer is wanted
let jobBefore = null; // set while the query waits for the index

function show(title, command = "", cards = []) {
  $("results").hidden = false;
  setText($("results-title"), title);
  setText($("results-command"), command);
  $("results-command").title = command;
  $("hits").replaceChildren(...cards);
}

function hitCard({ name, image, plane, box, score }) {
  const [x, y, width, height] = box;
  const made = card(
    app.names.get(image) ?? name,
    image && address("crop", { image, plane, x, y, width, height }),
    async () => {
      for (const each of $("hits").children) each.ariaPressed = each === made;
      await open({ image, plane });
      if (!app.info) return;
      pointer.box = box;
      focusOn(box);
    },
  );
  made.append(element("b", { title: "Likeness" }, score.toFixed(2)));
  return Object.assign(
    made,
    image ? {} : { disabled: true, title: `${name} is not in this folder` },
  );
}

async function search(query) {
  const job = app.state.job;
  const before = (job?.number ?? 0) - (isBusy() ? 1 : 0);
  [latest, jobBefore] = [query, null];
  show("Searching…");
  const found = await post("search", query).catch((error) => error);
  if (latest !== query) return;
  if (found instanceof Error) return show(found.message);
  if (found)
    return show(
      found.hits.length ? "Regions like yours" : "Nothing found",
      found.command,
      found.hits.map(hitCard),
    );
  jobBefore = before;
  show("Indexing the images first…", app.state.commands.index);
  awaitIndex();
}

function awaitIndex() {
  const { job } = app.state;
  if (jobBefore === null || !(job?.number > jobBefore) || isBusy()) return;
  jobBefore = null;
  if (job.state === "done") search(latest);
  else show(job.message || "Indexing was cancelled.");
}

$("close-results").onclick = () => {
  latest = jobBefore = pointer.box = null;
  $("results").hidden = true;
  emit("pointer");
};
on("box", ([x, y, width, height]) => search({ ...app.place, x, y, width, height }));
on("state", awaitIndex);
$("hits").addEventListener(
  "wheel",
  ({ deltaY, deltaMode }) => ($("hits").scrollLeft += deltaY * (deltaMode ? 30 : 1)),
  { passive: true },
);
