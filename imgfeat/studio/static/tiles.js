// The image itself, as tiles. Whatever is at hand stands in until the right tile has come.

import { address, app, complain, emit, fetchAndRead, on, samePlace } from "./app.js";
import { drawAt, levelFor, tilesInView } from "./view.js";

const MOST_KEPT = 160;
const MOST_AT_ONCE = 2; // a browser has six connections, and strokes must find one free
const kept = new Map(); // oldest first
const loading = new Set();

const keyOf = ({ level, row, col }) => `${level}/${row}/${col}`;

function wanted(level = levelFor(devicePixelRatio)) {
  const span = tilesInView(level);
  return Array.from({ length: span ? span.rows * span.cols : 0 }, (_, index) => ({
    level,
    row: span.row + Math.floor(index / span.cols),
    col: span.col + (index % span.cols),
  }));
}

function isCurrent(tile) {
  const found = kept.get(keyOf(tile));
  return found?.display === app.display && samePlace(found.place, app.place);
}

export const isLoadingTiles = () => Boolean(app.info) && !wanted().every(isCurrent);

function refresh() {
  for (const tile of app.display ? wanted() : []) {
    if (loading.size < MOST_AT_ONCE && !loading.has(keyOf(tile)) && !isCurrent(tile)) load(tile);
  }
}

async function load(tile) {
  const [key, { place, display }] = [keyOf(tile), app];
  loading.add(key);
  const isWanted = () => samePlace(place, app.place) && display === app.display;
  const url = address("tile", { ...place, ...tile, shown: display });
  const decode = async (response) => createImageBitmap(await response.blob());
  const picture = await fetchAndRead(url, decode, isWanted).catch(
    (error) => complain(error) ?? null,
  );
  loading.delete(key);
  if (picture !== undefined && place.image === app.place.image) {
    kept.delete(key);
    kept.set(key, { ...tile, place, display, picture });
    if (kept.size > MOST_KEPT) kept.delete(kept.keys().next().value);
  }
  emit("tiles");
}

export function drawTiles(context) {
  const level = levelFor(devicePixelRatio);
  const standIns = isLoadingTiles() ? [...kept.values()].sort((a, b) => b.level - a.level) : [];
  for (const tile of [...standIns, ...wanted(level).map((each) => kept.get(keyOf(each)))]) {
    if (tile?.picture) drawAt(context, tile.picture, tile);
  }
}

on("image", () => kept.clear());
on("view display place tiles", refresh);
