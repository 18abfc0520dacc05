// Edits on their way to the server, in order. A stroke stays in the browser's storage until the
// server has saved it, so neither a reload nor a stopped server loses one. Each edit says when it
// was made, and the server hands back one that would replace newer work.

import { complain, emit, pause, post, remember, RETRY_MS, storageKey } from "./app.js";

const CONFLICT = 409;
const queue = []; // {stroke}, or {name, body, resolve, reject}
let isSending = false;
let [clockOffset, lastTime] = [0, 0];

export const outbox = {
  strokes: [], // drawn by the page until the labels layer holds them; saved ones have a revision
  withdrawn: [], // undone before they were saved
  conflicts: [], // waiting for the user to apply or discard them
  failure: null,
  unsaved: () => queue.filter((item) => item.stroke).length,
};

const prefix = () => `${storageKey("1")}-`;

export function setClock(serverTime) {
  clockOffset = serverTime - Date.now() / 1000;
}

// By the server's clock, in seconds; it never stands still or runs back.
export const now = () => (lastTime = Math.max(Date.now() / 1000 + clockOffset, lastTime + 0.001));

export function sendStroke(stroke) {
  outbox.withdrawn = [];
  store(stroke);
}

function store(stroke) {
  Object.assign(stroke, { key: `${Date.now()}-${crypto.randomUUID()}`, made: now() });
  remember(prefix() + stroke.key, stroke);
  emit("stroke");
  enqueue(stroke);
}

export function resendStoredStrokes() {
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(prefix()));
  const strokes = keys.map((key) => JSON.parse(localStorage.getItem(key)));
  // Release 0.1.0 stored a stroke's time only in its key.
  for (const stroke of strokes) stroke.made ??= parseInt(stroke.key) / 1000 + clockOffset;
  strokes.sort((a, b) => a.made - b.made).forEach(enqueue);
}

export function settleConflicts(isApplied) {
  for (const stroke of outbox.conflicts.splice(0)) {
    discard(stroke);
    if (isApplied) store(stroke);
  }
  emit("outbox");
}

// Sends a request after the strokes that were made before it.
export function sendInTurn(name, body) {
  return new Promise((resolve, reject) => {
    if (outbox.failure) return reject(new Error(outbox.failure));
    queue.push({ name, body, resolve, reject });
    drain();
  });
}

// Takes back the last stroke if it cannot be saved.
export function withdrawStroke() {
  if (!outbox.failure || !queue.at(-1)?.stroke) return false;
  outbox.withdrawn.push(queue.at(-1).stroke);
  discard(queue.pop().stroke);
  if (!queue.length) outbox.failure = null;
  emit("outbox");
  return true;
}

export function restoreStroke() {
  const stroke = outbox.withdrawn.pop();
  if (stroke) store({ ...stroke });
  return Boolean(stroke);
}

function enqueue(stroke) {
  outbox.strokes.push(stroke);
  queue.push({ stroke });
  drain();
}

function discard(stroke) {
  localStorage.removeItem(prefix() + stroke.key);
  outbox.strokes = outbox.strokes.filter((each) => each !== stroke);
}

async function drain() {
  emit("outbox");
  if (isSending) return;
  isSending = true;
  while (queue.length) {
    const item = queue[0];
    if (item.stroke) await deliver(item.stroke);
    else await post(item.name, item.body).then(item.resolve, item.reject);
    if (!outbox.failure && queue[0] === item) queue.shift();
    emit("outbox");
    if (outbox.failure) await pause(RETRY_MS);
  }
  isSending = false;
}

async function deliver(stroke) {
  try {
    stroke.revision = await post("paint", stroke);
    localStorage.removeItem(prefix() + stroke.key);
    outbox.failure = null;
  } catch (error) {
    outbox.failure = error.final || !queue.length ? null : error.message;
    if (!error.final) return;
    outbox.strokes = outbox.strokes.filter((each) => each !== stroke);
    if (error.status === CONFLICT) return outbox.conflicts.push(stroke);
    discard(stroke);
    complain(error);
  }
}
