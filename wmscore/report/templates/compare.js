// Any two checkpoints, and one checkpoint's clips. The verdicts are rows of the comparisons table.

const DIFFERING = 10;
const FIRST_ROWS = 10;
const MORE_ROWS = 250;
const perClip = run.scores.filter((score) => parts.has(`clips ${score.name}`) && samples.length);
// The score that ranks comes first.
const clipScores = sorted(perClip.filter((score) => score.sign), (score) => +(score.name !== run.rankBy));
const sides = [...run.scored, ...(run.frozen ? [run.frozen] : [])];
const unit = $("#watch").hidden ? "samples" : "clips";

function offlineHint() {
  return run.hasVideos && !run.served ? "▶ marks the clips in this file; “wmscore view OUT” plays every one." : "";
}

/** The options for one side: the chosen ones, and whichever the address names. */
function sideOptions() {
  const named = [address.get("a"), address.get("b")].filter((name) => sides.includes(name));
  const options = new Set([...chosenAndScored(), ...named, ...sides.filter((name) => baselines.has(name))]);
  // One checkpoint alone is compared with the best.
  for (const name of sides) if (options.size < 2 + Boolean(run.frozen)) options.add(name);
  return sorted([...options], (name) => +baselines.has(name));
}

function pair() {
  const a = oneOf("a", sideOptions());
  return [a, oneOf("b", sideOptions().filter((name) => name !== a))];
}

function verdictRow(score, a, b) {
  const found = comparisonOf(score.name, a, b);
  const figures = [a, b].map((name) => parts.get(`points ${score.name}`)?.find((point) => point.name === name));
  const values = figures.map((point) => numberCell(point?.value ?? NaN, written(score, point?.value ?? NaN)));
  const why = leftOut.has(`pairs ${score.name}`) ? NO_ROOM : "They lack this score on the same samples, or it cannot be compared with a baseline.";
  const interval = found && !Number.isNaN(found.low) ? `[${written(score, found.low)}, ${written(score, found.high)}]` : "";
  const difference = found?.difference ?? NaN;
  const p = found?.p ?? NaN;
  return element(
    "tr",
    { "data-verdict": found?.verdict ?? "" },
    element("th", { scope: "row" }, score.heading, about(score.about)),
    found
      ? element("td", {}, element("span", { class: `verdict ${found.verdict.replace(" ", "-")}` }, found.verdict))
      : element("td", { "data-value": "" }, "–", about(why)),
    numberCell(difference, written(score, difference, true), interval),
    values,
    numberCell(p, Number.isNaN(p) ? "" : `${Number(p.toPrecision(2))}`),
    numberCell(found?.n ?? NaN, `${found?.n ?? ""}`),
  );
}

function showVerdicts() {
  const [a, b] = pair();
  fill($("#a"), sideOptions().map((name) => [name, `A: ${brief(name)}`]), a);
  fill($("#b"), sideOptions().filter((name) => name !== a).map((name) => [name, `B: ${brief(name)}`]), b);
  const rows = run.scores.filter((score) => score.sign).map((score) => verdictRow(score, a, b));
  const headings = [["score", "score"], ["verdict", "A is"], ["difference", "A − B"], ["a", "A"], ["b", "B"], ["p", "p"], ["n", "n", 1]];
  $("#verdicts").replaceChildren(tableOf("verdicts", headings, rows));
  arrange($("#verdicts table"));
  const words = { better: "better on", worse: "worse on", tied: "tied on", "too few": "untested, with too few episodes, on" };
  const counts = Object.entries(words).flatMap(([verdict, text]) => {
    const count = rows.filter((row) => row.dataset.verdict === verdict).length;
    return count ? [`${text} ${count}`] : [];
  });
  const standing = ranks.has(a) && ranks.has(b) ? ` The recommendation gives A rank ${ranks.get(a)}, and B rank ${ranks.get(b)}.` : "";
  const tally = counts.length ? `is ${new Intl.ListFormat("en-GB").format(counts)} of the ${rows.length} scores` : "has no verdict";
  const named = (name) => element("b", {}, swatch(colourOf(name)), brief(name));
  $("#tally").replaceChildren("Against ", named(b), ", ", named(a), ` ${tally}.${standing}`);
}

function showDiffering() {
  const [a, b] = pair();
  const score = scores.get(oneOf("score", clipScores.map((each) => each.name)));
  fill($("#score"), clipScores.map((each) => [each.name, each.heading]), score.name);
  const [ofA, ofB] = [a, b].map((name) => clipValues(score.name, name));
  const gap = (i) => ofA[i] - ofB[i];
  const largest = sorted([...samples.keys()].filter((i) => gap(i)), (i) => Math.abs(gap(i)), true).slice(0, DIFFERING);
  const rows = largest.map((i) => element(
    "tr",
    {},
    element("th", { scope: "row" }, clipLink(samples[i], [a, b], score.name)),
    numberCell(gap(i), written(score, gap(i), true), "", gap(i) * score.sign > 0 ? "better" : "worse"),
    [ofA[i], ofB[i]].map((value) => numberCell(value, writtenForClip(score, value))),
  ));
  const headings = [["sample", "sample"], ["difference", "A − B", score.sign], ["a", "A", score.sign], ["b", "B", score.sign]];
  $("#differing").replaceChildren(rows.length ? tableOf("differing", headings, rows) : notice(`They differ on none of the ${unit} that both have.`));
  $$("#differing table").forEach(arrange);
  $("#differing-remark").textContent = `${score.about} ${offlineHint()}`;
}

if (sides.length > 1 && run.scores.some((score) => score.sign)) {
  $("#compare").hidden = false;
  $("#differing-part").hidden = !clipScores.length;
  // Both sides are written, so that the other one stays.
  $("#a").addEventListener("change", ({ target }) => go({ a: target.value, b: pair().findLast((name) => name !== target.value) }));
  $("#b").addEventListener("change", ({ target }) => go({ a: pair()[0], b: target.value }));
  $("#score").addEventListener("change", ({ target }) => go({ score: target.value }));
  follow(["pick", "a", "b", "sort.verdicts"], showVerdicts);
  if (clipScores.length) follow(["pick", "a", "b", "score", "sort.differing"], showDiffering);
}

function showClips() {
  const [name] = pair();
  fill($("#owner"), sideOptions().map((each) => [each, brief(each)]), name);
  $("#find").value = address.get("find") ?? "";
  const judged = oneOf("score", [...clipScores, ...perClip].map((score) => score.name));
  const columns = perClip.filter((score) => score.main || score.name === judged);
  const headings = [["sample", "sample"], ...columns.map((score) => [score.name, score.heading, score.sign, score.about])];
  const box = tableOf("clips", headings);
  const sort = sortOf(box.firstChild, `-${judged}`);
  const values = columns.map((score) => clipValues(score.name, name));
  const sortedOn = sort ? sort.heading.cellIndex - 1 : -1;
  const word = $("#find").value.toLowerCase();
  const matching = [...samples.keys()].filter((i) => samples[i].toLowerCase().includes(word));
  const order = sorted(matching, (i) => (sortedOn < 0 ? samples[i] : values[sortedOn][i]), sort?.descending);
  const count = Math.min(Number.parseInt(address.get("rows"), 10) || FIRST_ROWS, order.length);
  $("tbody", box).append(...order.slice(0, count).map((i) => {
    const cells = columns.map((score, j) => numberCell(values[j][i], writtenForClip(score, values[j][i])));
    const link = values.every((own) => Number.isNaN(own[i])) ? samples[i] : clipLink(samples[i], [name], columns[sortedOn]?.name ?? judged);
    return element("tr", {}, element("th", { scope: "row" }, link), cells);
  }));
  const { scrollLeft = 0, scrollTop = 0 } = $("#clip-table .scroll") ?? {};
  $("#clip-table").replaceChildren(box);
  box.scrollTo(scrollLeft, scrollTop);
  const lacking = run.scores.some((score) => score.main && leftOut.has(`clips ${score.name}`)) ? "Some scores did not fit in this file." : "";
  $("#clips-remark").textContent = `${count} of ${samples.length} ${unit}; samples.parquet has all. ${lacking} ${offlineHint()}`;
  $("#more").hidden = count === order.length;
  $("#more").onclick = () => go({ rows: count + MORE_ROWS });
}

if (perClip.length && samples.length > 1) {
  $("#clips").hidden = false;
  $("#clips-word").textContent = $("nav [href$=clips]").textContent = unit === "clips" ? "Clips" : "Samples";
  $("#owner").addEventListener("change", ({ target }) => go({ a: target.value }));
  $("#find").addEventListener("input", ({ target }) => go({ find: target.value || null }, { replace: true }));
  follow(["pick", "a", "score", "find", "rows", "sort.clips"], showClips);
}
