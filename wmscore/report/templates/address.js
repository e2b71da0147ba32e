// Every choice lives in the address, and the page is drawn from that alone.

let address = new URLSearchParams(location.hash.slice(1));
const views = [];

/** Draws at the start, and again whenever one of these parts of the address changes. */
function follow(keys, draw) {
  views.push({ keys, draw, drawn: null });
}

function render() {
  for (const view of views) {
    const wanted = JSON.stringify(view.keys.map((key) => address.getAll(key)));
    if (wanted !== view.drawn) view.draw();
    view.drawn = wanted;
  }
}

/** A value may be a list; an empty one removes its key. */
function changed(changes, from = address) {
  const next = new URLSearchParams(from);
  for (const [key, value] of Object.entries({ at: null, ...changes })) {
    next.delete(key);
    for (const each of [value ?? []].flat()) next.append(key, each);
  }
  return next;
}

function go(changes, { replace = false } = {}) {
  address = changed(changes);
  try {
    history[replace ? "replaceState" : "pushState"](null, "", `#${address}`);
  } catch {
    // A sandboxed preview has no history, and works without.
  }
  render();
  scrollToPlace();
}

function scrollToPlace() {
  const place = document.getElementById(address.get("at"));
  place?.scrollIntoView({ block: "start" });
}

function readAddress() {
  address = new URLSearchParams(location.hash.slice(1));
  render();
}

/** The value of a key if it is among the options, or else the first of them. */
function oneOf(key, options) {
  return options.includes(address.get(key)) ? address.get(key) : options[0];
}

function picked() {
  const names = new Set(address.getAll("pick"));
  return run.checkpoints.filter((name) => names.has(name));
}

/** In the order of the recommendation. Without a choice, all. */
function chosen() {
  return picked().length ? picked() : run.checkpoints;
}

/** Those of them that have every score, which a race's dropped ones lack. */
const chosenAndScored = () => chosen().filter((name) => rowOf.has(name));
