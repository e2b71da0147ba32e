// The sections of charts: over training, over the horizon, and camera paths.

const LINES = 8;
const NAMED_ROWS = 24;
const MOST_PICKED = 12;
// A baseline farther from the checkpoints than this many times their spread would flatten their curve.
const BASELINE_REACH = 2;
const steps = new Map(run.steps);

const isShown = (name) => !address.getAll("hide").includes(name);

/** `entries` gives the legend's names and colours, and `remark` the sentence under the charts. */
function chartSection(id, charts, entries, remark) {
  const section = $(`#${id}`);
  if (!charts.length) return;
  section.hidden = false;
  const [first, others] = $$(".charts", section);
  const hasFirst = charts.some((chart) => chart.first);
  const own = charts.map((c) => new Plot(c.first || !hasFirst ? first : others, c.title, c.about, c.configure));
  $("details", section).hidden = !others.children.length;
  follow(["pick", "hide"], () => {
    const hidden = address.getAll("hide");
    const keys = entries().map(([name, colour]) => {
      const key = element("button", { "aria-pressed": isShown(name), title: baselines.get(name) ?? name }, swatch(colour), brief(name));
      key.classList.toggle("dashed", baselines.has(name));
      key.onclick = () => go({ hide: isShown(name) ? [...hidden, name] : hidden.filter((each) => each !== name) });
      return key;
    });
    $(".legend", section).replaceChildren(...keys);
    $(":scope > .remark", section).textContent = remark();
    for (const plot of own) plot.outdate();
  });
}

/** As many of the best as a chart can tell apart, and more where the reader picked them. */
function foremost(names, count) {
  const drawable = names.filter((name) => !run.copies.includes(name));
  return drawable.slice(0, picked().length ? Math.max(count, MOST_PICKED) : count);
}

function howMany(names, count) {
  const shown = foremost(names, count).length;
  return names.length > shown ? ` These are the first ${shown} of ${names.length}; choose others at the top.` : "";
}

const keyed = (names) => names.map((name) => [name, colourOf(name)]);

/** For an axis: without its middle, where it is still too long. */
function axisLabel(name, most = 24) {
  const text = brief(name);
  return text.length > most ? `${text.slice(0, most / 2 - 1)}…${text.slice(-most / 2)}` : text;
}

function tellFigure(point) {
  const standing = { lead: `ahead of ${run.rivals}`, tie: "the best, or tied with it" }[point.mark];
  return [`${point.name}: ${point.text}${standing ? `, ${standing}` : ""}.`, point.doubt].join(" ");
}

/** One value where all are alike, which draws several times as fast as a list. */
const perPoint = (values) => (new Set(values).size === 1 ? values[0] : values);

function dots(name, points, radius, more) {
  return line(name, points, tellFigure, {
    pointRadius: radius,
    pointHoverRadius: radius + 2,
    pointBorderWidth: 1.5,
    pointBorderColor: perPoint(points.map((point) => point.colour)),
    pointBackgroundColor: perPoint(points.map((point) => (point.doubt ? "transparent" : point.colour))),
    ...more,
  });
}

function runColour(series) {
  return run.runs.length > 1 || run.checkpoints.length > PALETTE.length ? colourOf(bestOfRuns.get(series)) : null;
}

const chosenRuns = () => [...new Set(chosen().map((name) => runOf.get(name)).filter((series) => series !== undefined))];

function bySteps(figures) {
  const members = new Map(run.runs);
  const names = new Set(chosen());
  const isDense = names.size > 40;
  const datasets = chosenRuns().filter(isShown).map((series) => {
    const own = members.get(series).filter((name) => names.has(name) && figures.has(name));
    const colour = runColour(series);
    const points = own.map((name) => {
      return { ...figures.get(name), x: steps.get(name), y: figures.get(name).value, colour: colour ?? colourOf(name) };
    });
    return dots(series, points, isDense ? 2.2 : 4, { colour: colour ?? GREY, borderWidth: isDense ? 1 : 1.5 });
  });
  const places = datasets.flatMap((dataset) => dataset.data.map((point) => point.x));
  const level = chosen().filter((name) => !steps.has(name));
  const x = tightAxis("step", { grace: "8%", ticks: { format: { notation: "compact", maximumSignificantDigits: 6 } } });
  return { datasets, level, across: places.length ? [Math.min(...places), Math.max(...places)] : [0, 1], x, isDense };
}

function byNames(figures, plot) {
  const names = foremost(chosen(), NAMED_ROWS);
  const labels = names.map((name) => axisLabel(name));
  const points = names.flatMap((name, y) => {
    return figures.has(name) ? [{ ...figures.get(name), x: figures.get(name).value, y, colour: colourOf(name) }] : [];
  });
  plot.frame.style.height = `${Math.max(22 * names.length + 44, 120)}px`;
  const y = axis("", {
    reverse: true,
    min: -0.5,
    max: names.length - 0.5,
    afterBuildTicks: (scale) => (scale.ticks = names.map((_, value) => ({ value }))),
    ticks: { autoSkip: false, maxTicksLimit: names.length, callback: (value) => labels[value] },
  });
  return { datasets: [dots("", points, 4, { showLine: false })], level: [], across: [y.min, y.max], y };
}

function overTraining(score, plot) {
  const figures = new Map(parts.get(`points ${score.name}`).map((point) => [point.name, point]));
  const { datasets, level, across, x, y, isDense } = steps.size ? bySteps(figures) : byNames(figures, plot);
  const ends = datasets.flatMap(({ data }) => data.flatMap((p) => [p.value, p.ci_low ?? p.value, p.ci_high ?? p.value]));
  const [low, high] = [Math.min(...ends), Math.max(...ends)];
  const reach = ends.length && high > low ? BASELINE_REACH * (high - low) : Infinity;
  const far = [];
  for (const name of [...level, ...baselines.keys()].filter((each) => figures.has(each) && isShown(each))) {
    const { value, text, mark, doubt } = figures.get(name);
    if (baselines.has(name) && (value < low - reach || value > high + reach)) {
      far.push(`${name}: ${text}, off the scale.`);
    } else {
      const points = across.map((at) => ({ name, text, mark, doubt, colour: colourOf(name), ...(x ? { x: at, y: value } : { x: value, y: at }) }));
      datasets.push(line(name, points, tellFigure, { borderWidth: 1.5 }));
    }
  }
  plot.remark.textContent = far.join(" ");
  const range = ends.length ? { suggestedMin: low, suggestedMax: high } : {};
  const values = axis("", { ...range, ticks: ticksOf(score) });
  const settings = { standings: { along: x ? "y" : "x", faint: isDense } };
  return { datasets, x: x ?? values, y: y ?? values, plugins: [standings], settings };
}

const drawnScores = run.checkpoints.length > 1 ? run.scores.filter((score) => parts.get(`points ${score.name}`)?.length) : [];
const varies = (score) => new Set(parts.get(`points ${score.name}`).filter((p) => !baselines.has(p.name)).map((p) => p.value)).size > 1;
const drawnBaselines = [...baselines.keys()].filter((name) => run.scores.some((s) => parts.get(`points ${s.name}`)?.some((p) => p.name === name)));
if (!steps.size) $("#training h2").textContent = "By checkpoint";
chartSection(
  "training",
  drawnScores.map((score) => ({
    title: score.heading,
    about: score.about,
    first: score.first && varies(score),
    configure: (plot) => overTraining(score, plot),
  })),
  () => [
    ...chosenRuns().map((series) => [series, runColour(series) ?? GREY]),
    ...keyed([...(steps.size ? chosen().filter((name) => !steps.has(name)) : []), ...drawnBaselines]),
  ],
  () =>
    `Bars are intervals. ★ is ahead of ${run.rivals}; ◆ marks the best and its ties. A hollow point is partial; point at it for the reason.` +
    (steps.size ? " A level line has no step." : howMany(chosen(), NAMED_ROWS)) +
    run.afterLastStep.map((name) => ` ${brief(name)} is drawn after the last step.`).join(""),
);

function overHorizon(name, plot) {
  if (!parts.has(`horizon ${name}`)) plot.remark.textContent = NO_ROOM;
  const names = parts.has(`horizon ${name}`) ? [...foremost(chosenAndScored(), LINES), ...drawnBaselines].filter(isShown) : [];
  const datasets = names.map((checkpoint) => {
    const [frames, means] = horizonOf(name, checkpoint);
    const points = frames.map((x, i) => ({ x, y: means[i] })).filter(({ y }) => !Number.isNaN(y));
    const tell = ({ x, y }) => `${brief(checkpoint)}: ${written(scores.get(name), y)} at frame ${x}`;
    return line(checkpoint, points, tell, { pointRadius: points.length < 6 ? 3 : 0 });
  });
  const x = tightAxis(run.segmented.includes(name) ? "last frame of the segment" : "frame");
  return { datasets: datasets.filter(({ data }) => data.length), x, y: axis(""), byFrame: true };
}

chartSection(
  "horizon",
  run.horizons.map((name) => ({
    title: scores.get(name)?.heading ?? name,
    about: scores.get(name)?.about,
    first: scores.get(name)?.first,
    configure: (plot) => overHorizon(name, plot),
  })),
  () => keyed([...foremost(chosenAndScored(), LINES), ...drawnBaselines]),
  () => `Means over the clips that reach each frame.${howMany(chosenAndScored(), LINES)}`,
);

const COMMANDED = "(commanded)";
const PATH_AXES = { "from above": ["right", "forward"], "from behind": ["right", "up"], "from the side": ["forward", "up"] };

function cameraPath({ view, commanded, recovered }) {
  const found = new Map([[COMMANDED, commanded], ...recovered]);
  const names = [...foremost(chosenAndScored(), LINES), ...baselines.keys(), COMMANDED];
  const [across, up] = PATH_AXES[view];
  const datasets = names.filter((name) => found.get(name)?.length && isShown(name)).map((name) => {
    const path = found.get(name);
    const points = path.map(([x, y], i) => ({ x, y, share: Math.round((100 * i) / Math.max(path.length - 1, 1)) }));
    const tell = ({ x, y, share }) => `${brief(name)}, ${share}% through: ${across} ${written(null, x)}, ${up} ${written(null, y)}`;
    const wide = name === COMMANDED ? { borderWidth: 9, borderColor: "#858c9844", borderCapStyle: "round" } : { borderWidth: 1.6 };
    return line(name, points, tell, wide);
  });
  const bounds = (key) => {
    const values = datasets.flatMap(({ data }) => data.map((point) => point[key]));
    return values.length ? [Math.min(...values), Math.max(...values)] : [0, 1];
  };
  const spans = { x: bounds("x"), y: bounds("y") };
  // Both axes have one scale, which keeps the path's shape.
  const afterDataLimits = (scale) => {
    const pixels = { x: scale.chart.width - Y_AXIS_WIDTH - 14, y: scale.chart.height - X_AXIS_HEIGHT - 10 };
    const unit = Math.max(...["x", "y"].map((key) => (spans[key][1] - spans[key][0]) / pixels[key])) || 1;
    const [middle, reach] = [(spans[scale.id][0] + spans[scale.id][1]) / 2, 0.57 * unit * pixels[scale.id]];
    Object.assign(scale, { min: middle - reach, max: middle + reach });
  };
  const shared = { whole: false, afterDataLimits };
  const x = tightAxis(`${across} →`, { ...shared, afterFit: (scale) => (scale.height = X_AXIS_HEIGHT) });
  return { datasets, x, y: tightAxis(`${up} →`, { ...shared, afterFit: fixedWidth }), plugins: [directions] };
}

const paths = parts.get("paths") ?? [];
chartSection(
  "paths",
  paths.map((path) => ({ title: `${path.sample}, seen ${path.view}`, first: true, configure: () => cameraPath(path) })),
  () => keyed([COMMANDED, ...foremost(chosenAndScored(), LINES), ...drawnBaselines.filter((name) => paths.some((p) => new Map(p.recovered).has(name)))]),
  () => `A ring marks the start, and arrows the direction. Distances are in the command's units.${howMany(chosenAndScored(), LINES)}`,
);
