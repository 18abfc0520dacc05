// What the parts of the page share: the state, events, requests, and building elements.

export const app = {
  project: null, // what stays the same while the studio runs
  state: null, // the server's latest state
  names: new Map(), // of the images, by id
  place: null, // {image, plane}
  info: null, // that image's size, stack and channels
  display: "", // its shown channels and their ranges, as the server takes them
  tool: "brush",
  label: null, // the number of the class in hand
  model: "live",
  shown: { labels: true, prediction: true, uncertainty: false },
};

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
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const percent = (share) => `${Math.round(100 * share)}%`;
export const samePlace = (a, b) => Boolean(a && b) && a.image === b.image && a.plane === b.plane;
export const classOf = (number) => app.state.classes.find((each) => each.number === number);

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
export const address = (name, query = {}) => `api/${name}?${new URLSearchParams(query)}`;

// An error is `final` when asking again cannot help.
export async function request(url, options) {
  const response = await fetch(url, options).catch(() => null);
  if (response?.ok) return response;
  const told = await response?.json().catch(() => null);
  const isGone = !response || response.status === 403;
  const otherwise = isGone
    ? "The studio does not answer."
    : `The studio failed: ${response.statusText}.`;
  const final = [400, 413].includes(response?.status);
  throw Object.assign(new Error(told?.error ?? otherwise), { final });
}

export async function get(name, query, options) {
  return (await request(address(name, query), options)).json();
}

export async function post(name, body = {}) {
  const headers = { "Content-Type": "application/json" };
  const options = { method: "POST", headers, body: JSON.stringify(body) };
  return (await request(`api/${name}`, options)).json();
}
