// The menu of checkpoints.

const chooser = $("#chooser");
const search = $("input[type=search]", chooser);
const boxes = new Map(run.checkpoints.map((name) => [name, element("input", { type: "checkbox" })]));

for (const [name, box] of boxes) {
  const standing = element("small", {}, rowOf.has(name) ? `${ranks.get(name) ?? ""}` : "dropped");
  $(".options", chooser).append(element("label", {}, box, swatch(colourOf(name)), element("span", {}, name), standing));
}

/** A new choice also lets go of the pair and the clip, which may not be among it. */
function choose(names) {
  go({ pick: names, a: null, b: null, clip: null, of: null, on: null, frame: null, curve: null, hide: null });
}

function found() {
  const words = search.value.toLowerCase().split(/\s+/);
  return run.checkpoints.filter((name) => words.every((word) => name.toLowerCase().includes(word)));
}

search.addEventListener("input", () => {
  const shown = new Set(found());
  for (const [name, box] of boxes) box.parentElement.hidden = !shown.has(name);
});
$(".options", chooser).addEventListener("change", () => choose(run.checkpoints.filter((name) => boxes.get(name).checked)));
document.addEventListener("click", ({ target }) => {
  const choices = { all: () => [], contenders: () => run.contenders, found };
  if (target.dataset.choose) choose(choices[target.dataset.choose]());
  else if (!chooser.contains(target)) chooser.open = false;
});
addEventListener("keydown", ({ key }) => key === "Escape" && (chooser.open = false));

follow(["pick"], () => {
  const names = picked();
  for (const [name, box] of boxes) box.checked = names.includes(name);
  $("summary", chooser).textContent = `${names.length ? `${names.length} of` : "All"} ${boxes.size} checkpoints`;
  chooser.classList.toggle("narrowed", names.length > 0);
  $("#chosen").hidden = !names.length;
  $("#chosen").replaceChildren(
    `Showing ${names.length} of ${boxes.size} checkpoints. The recommendation, ranks and findings are of all. `,
    element("button", { "data-choose": "all" }, "Show all"),
  );
});
