// What the parts of the page share: the state, events, requests, and building elements.

export const app = {
  project: null, // the images, and what stays the same while the studio runs
  state: null, // the server's latest state
  names: new Map(), // of the images, by id
  place: null, // {image, plane}
  info: null, // that image's size, stack and channels
  display: "", // its shown channels and their ranges, as the server takes them
  tool: "brush",
  label: null, // the number of the class in hand
  model: "live",
  shown: { labels: true, prediction: true, uncertainty: false },
  isOutlined: false,
};

export const RETRY_MS = 1500;

const events = new EventTarget();

export function on(names, handler) {
  for (const name of names.split(" ")) events.addEventListener(name, (e) => handler(e.detail));
}

// Nothing can be shown before the server's first answer.
export function emit(name, detail) {
  if (app.state) events.dispatchEvent(new CustomEvent(name, { detail }));
}

export function choose(name, value) {
  app[name] = value;
  emit(name);
}

export const $ = (id) => document.getElementById(id);
export const all = (selector) => [...document.querySelectorAll(selector)];
export const buttonWithKey = (key) =>
  all("[data-key]").find((each) => each.dataset.key.split(" ").includes(key));
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const percent = (share) => `${Math.round(100 * share)}%`;
export const byName = new Intl.Collator("en", { numeric: true }).compare; // t2 comes before t10
export const samePlace = (a, b) => Boolean(a && b) && a.image === b.image && a.plane === b.plane;
export const classOf = (number) => app.state.classes.find((each) => each.number === number);

export const plural = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// What the browser keeps for this project, across reloads and restarts.
export const storageKey = (name) => `imgfeat-${name}-${app.project.key}`;
export const recall = (name) => JSON.parse(localStorage.getItem(storageKey(name)));

export function remember(key, value) {
  try {
    localStorage.setItem(key, JSON.stringify(value));
  } catch {
    // Storage is full; the page works without it.
  }
}

// Children are elements or text, never markup: names from files stay text.
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Leaves equal text alone, so that a selection in it survives.
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

export function press(selector, isPressed) {
  for (const button of all(selector)) button.ariaPressed = isPressed(button.dataset);
}

let toastTimer;

export function toast(message) {
  Object.assign($("toast"), { textContent: message, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").hidden = true), 4000 + 40 * message.length);
}

export const complain = (error) => toast(error.message);

// An image's version is part of the address, as the browser keeps pictures.
export function address(name, query = {}) {
  const version = app.project?.versions[query.image];
  return `api/${name}?${new URLSearchParams(version ? { ...query, version } : query)}`;
}

// An error is `final` when asking again cannot help.
export async function request(url, options) {
  const response = await fetch(url, options).catch(() => null);
  if (response?.ok) return response;
  const told = await response?.json().catch(() => null);
  const status = response?.status;
  const otherwise =
    !response || status === 403
      ? "The studio does not answer."
      : `The studio failed: ${response.statusText}.`;
  const final = [400, 409, 413].includes(status);
  throw Object.assign(new Error(told?.error ?? otherwise), { final, status });
}

// Fetches and reads an answer through any cut in the connection, for as long as it is wanted.
export async function fetchAndRead(url, read, isWanted = () => true) {
  do {
    try {
      return await read(await request(url));
    } catch (error) {
      if (error.final || error.status === 500) throw error;
    }
    await pause(RETRY_MS);
  } while (isWanted());
}

export const asJson = (response) => response.json();

// The first request puts the picture in the browser's cache, and tells a bad file from a bad line.
export async function loadPicture(picture, url) {
  const isRead = await fetchAndRead(
    url,
    (response) => response.blob(),
    () => picture.isConnected,
  );
  if (isRead) picture.src = url;
}

export async function get(name, query, options) {
  return (await request(address(name, query), options)).json();
}

export async function post(name, body = {}) {
  const headers = { "Content-Type": "application/json" };
  const options = { method: "POST", headers, body: JSON.stringify(body) };
  return (await request(`api/${name}`, options)).json();
}
