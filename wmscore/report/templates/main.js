// Links within the page, and the first drawing.

/** What a link changes of the address. One to a clip that is not at hand leads to the figures instead. */
function changesOf(link) {
  const to = new URLSearchParams(link.getAttribute("href").slice(1));
  const changes = Object.fromEntries([...to.keys()].map((key) => [key, to.getAll(key)]));
  if (!to.has("clip")) return changes;
  if (canPlay(to.get("clip"), to.getAll("of"))) return { frame: null, curve: null, on: null, ...changes, at: "watch" };
  return { ...changes, clip: null, of: null, on: null, frame: null, "sort.clips": null };
}

for (const link of $$("a.evidence")) {
  const changes = changesOf(link);
  link.classList.toggle("playable", changes.at === "watch");
  // So that a copy of the link leads to the same place.
  link.href = `#${changed(changes, new URLSearchParams())}`;
}
$("nav [href$=training]").href = `#at=${$("section:not([hidden]) > .charts")?.parentElement.id}`;
for (const link of $$("nav a")) link.hidden = $(`#${changesOf(link).at}`)?.hidden ?? true;

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(changesOf(link));
});

addEventListener("hashchange", readAddress);
addEventListener("pageshow", readAddress);
render();
if (performance.getEntriesByType("navigation")[0]?.type === "navigate") scrollToPlace();
document.body.dataset.ready = Math.round(performance.now());
