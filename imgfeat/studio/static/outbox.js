// Edits on their way to the server, in order. A stroke stays in the browser's storage until the
// server has saved it, so neither a reload nor a stopped server loses one.

import { app, complain, emit, pause, post } from "./app.js";

const RETRY_MS = 1500;
const queue = []; // {stroke}, or {name, body, resolve, reject}
let isSending = false;

export const outbox = {
  strokes: [], // drawn by the page until the labels layer holds them; saved ones have a revision
  failure: null,
  unsaved: () => queue.filter((item) => item.stroke).length,
};

const prefix = () => `imgfeat-1-${app.project.key}-`;

export function sendStroke(stroke) {
  stroke.key = `${Date.now()}-${crypto.randomUUID()}`;
  try {
    localStorage.setItem(prefix() + stroke.key, JSON.stringify(stroke));
  } catch {
    // Storage is full or barred; the stroke is still sent.
  }
  emit("stroke");
  enqueue(stroke);
}

export function resendStoredStrokes() {
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(prefix()));
  for (const key of keys.sort()) enqueue(JSON.parse(localStorage.getItem(key)));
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
  discard(queue.pop().stroke);
  if (!queue.length) outbox.failure = null;
  emit("outbox");
  return true;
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
    discard(stroke);
    complain(error);
  }
}
