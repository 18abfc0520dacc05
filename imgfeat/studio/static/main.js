// Starts the page, and keeps it up to date with the server.

import {
  address,
  app,
  asJson,
  byName,
  choose,
  emit,
  fetchAndRead,
  get,
  pause,
  RETRY_MS,
} from "./app.js";
import "./contrast.js";
import "./correcting.js";
import "./cuts.js";
import "./drawing.js";
import "./feedback.js";
import "./keys.js";
import { restoreSettings } from "./layers.js";
import { open } from "./opening.js";
import { resendStoredStrokes, setClock } from "./outbox.js";
import "./results.js";
import "./search.js";
import "./status.js";

function firstPlace() {
  const [image, plane] = location.hash.slice(1).split("/");
  if (app.names.has(image)) return { image, plane: Number(plane) || 0 };
  const labelled = app.state.labelled.find(([each]) => app.names.has(each));
  const [first, firstPlane] = labelled ?? [[...app.names.keys()][0], 0];
  return { image: first, plane: firstPlane };
}

// The list of images is fetched first, so that a state never names one that the page lacks.
async function show(state) {
  const before = app.project;
  if (state.images !== before?.number) {
    app.project = await fetchAndRead(address("project"), asJson);
    app.names = new Map(app.project.images.sort((a, b) => byName(a[1], b[1])));
  }
  choose("state", state);
  if (app.project === before) return;
  emit("project");
  const image = app.place?.image;
  if (!app.names.has(image) && app.names.size) open(firstPlace());
  else if (image && app.project.versions[image] !== before.versions[image]) open(app.place, true);
}

// The server holds each request until something changes. Hidden tabs give their connection back.
async function follow() {
  let waiting;
  document.addEventListener("visibilitychange", () => waiting.abort());
  for (;;) {
    waiting = new AbortController();
    const { signal } = waiting;
    if (document.hidden) {
      await new Promise((resolve) => signal.addEventListener("abort", resolve));
      continue;
    }
    const after = app.isOffline ? -1 : app.state.count;
    const state = await get("state", { after }, { signal }).catch(() => null);
    if (signal.aborted) continue;
    if (Boolean(app.isOffline) === Boolean(state)) choose("isOffline", !state);
    if (state) await show(state);
    else await pause(RETRY_MS);
  }
}

const first = await fetchAndRead(address("state"), asJson);
setClock(first.time);
await show(first);
document.title = `${app.project.root} · imgfeat studio`;
restoreSettings();
choose("tool", "brush");
resendStoredStrokes();
follow();
