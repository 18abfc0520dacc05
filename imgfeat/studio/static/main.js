// Starts the page, and keeps it up to date with the server.

import { app, choose, get, pause, toast } from "./app.js";
import "./drawing.js";
import { buildGallery } from "./gallery.js";
import "./feedback.js";
import "./keys.js";
import { open } from "./opening.js";
import { resendStoredStrokes } from "./outbox.js";
import "./search.js";
import "./status.js";

const RETRY_MS = 1500;

function firstPlace() {
  const [image, plane] = location.hash.slice(1).split("/");
  if (app.names.has(image)) return { image, plane: Number(plane) || 0 };
  const [first, firstPlane] = app.state.labelled[0] ?? [app.project.images[0][0], 0];
  return { image: first, plane: firstPlane };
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
    if (state) choose("state", state);
    else await pause(RETRY_MS);
  }
}

const [project, state] = await Promise.all([get("project"), get("state")]);
Object.assign(app, { project, names: new Map(project.images) });
document.title = `${project.root} · imgfeat studio`;
choose("state", state);
buildGallery();
choose("tool", "brush");
resendStoredStrokes();
follow();
open(firstPlace());
if (project.failures.length) {
  toast(
    `${project.failures.length} label file(s) could not be opened; the terminal lists them. ${project.failures[0]}`,
  );
}
