// What every chart shares: its look, its tooltip and marks, and being drawn only when it is in sight.

const GOLD = "#e0a400";
const Y_AXIS_WIDTH = 54;
const X_AXIS_HEIGHT = 42;

Object.assign(Chart.defaults, { color: GREY, borderColor: "#858c982b", animation: false, maintainAspectRatio: false });
Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
Chart.defaults.font.size = 11;

function polygon(context, x, y, radii, turn = -Math.PI / 2) {
  context.beginPath();
  radii.forEach((radius, i) => {
    const angle = turn + (2 * Math.PI * i) / radii.length;
    context.lineTo(x + radius * Math.cos(angle), y + radius * Math.sin(angle));
  });
  context.closePath();
  context.fill();
}

function eachPoint(chart, draw) {
  chart.ctx.save();
  chart.data.datasets.forEach((dataset, i) => {
    chart.getDatasetMeta(i).data.forEach((drawn, j) => drawn.skip || draw(dataset.data[j], drawn, dataset));
  });
  chart.ctx.restore();
}

/** Intervals, and the marks of a lead and of a tie. */
const standings = {
  id: "standings",
  beforeDatasetsDraw(chart, _, { along, faint }) {
    const { ctx, scales } = chart;
    eachPoint(chart, (point, { x, y }) => {
      if (point.ci_low == null) return;
      Object.assign(ctx, { strokeStyle: point.colour, globalAlpha: faint ? 0.2 : 0.45, lineWidth: faint ? 1 : 2 });
      ctx.beginPath();
      for (const end of [point.ci_low, point.ci_high].map((value) => scales[along].getPixelForValue(value))) {
        ctx.lineTo(...(along === "y" ? [x, end] : [end, y]));
      }
      ctx.stroke();
    });
  },
  afterDatasetsDraw(chart, _, { faint }) {
    eachPoint(chart, (point, { x, y }) => {
      if (!point.mark) return;
      Object.assign(chart.ctx, { fillStyle: GOLD, strokeStyle: point.colour, lineWidth: 1.2 });
      const radii = point.mark === "lead" ? Array(5).fill([10, 4.4]).flat() : Array(4).fill(faint ? 4.5 : 6.5);
      polygon(chart.ctx, x, y, radii);
      chart.ctx.stroke();
    });
  },
};

/** A ring at a path's start, and arrowheads along it and at its end. */
const directions = {
  id: "directions",
  afterDatasetsDraw(chart) {
    chart.data.datasets.forEach((dataset, i) => {
      const points = chart.getDatasetMeta(i).data;
      Object.assign(chart.ctx, { fillStyle: dataset.colour, strokeStyle: dataset.colour, lineWidth: 2 });
      chart.ctx.beginPath();
      chart.ctx.arc(points[0].x, points[0].y, 7, 0, 2 * Math.PI);
      chart.ctx.stroke();
      // Staggered, since paths often lie on each other.
      let [from, travelled] = [points[0], 9 * i];
      let heading = null;
      for (const point of points) {
        const step = Math.hypot(point.x - from.x, point.y - from.y);
        if (step >= 6) [heading, from, travelled] = [Math.atan2(point.y - from.y, point.x - from.x), point, travelled + step];
        if (heading !== null && (travelled > 110 || point === points.at(-1))) {
          polygon(chart.ctx, point.x, point.y, [8, 5, 5], heading);
          travelled = 0;
        }
      }
    });
  },
};

function chartTip({ chart, tooltip }) {
  if (!tooltip.opacity || !tooltip.dataPoints?.length) return (tip.hidden = true);
  const { left, top } = chart.canvas.getBoundingClientRect();
  const lines = tooltip.dataPoints.slice(0, 12).map(({ raw, dataset }) => [swatch(raw.colour ?? dataset.colour), dataset.tell(raw)]);
  showTip(lines, left + tooltip.caretX, top + tooltip.caretY);
}

function axis(title, more = {}) {
  const ticks = { maxTicksLimit: 7, maxRotation: 0, ...more.ticks };
  return { type: "linear", title: { display: Boolean(title), text: title, padding: 2 }, ...more, ticks };
}

/** An axis that ends where its data or its limits do, and still has its ticks at round values. */
function tightAxis(title, { whole = true, ...more } = {}) {
  const afterBuildTicks = (scale) => {
    const rough = (scale.max - scale.min) / 6 || 1;
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = Math.max(power * [1, 2, 5, 10].find((k) => k * power >= rough * 0.99), Number(whole));
    const [first, last] = [Math.ceil(scale.min / step), Math.floor(scale.max / step)];
    scale.ticks = Array.from({ length: last - first + 1 }, (_, i) => ({ value: (first + i) * step + 0 }));
  };
  return axis(title, { bounds: "data", afterBuildTicks, ...more });
}

const ticksOf = (score) => (isShare(score) ? { format: { style: "percent", minimumFractionDigits: 0 } } : {});
const fixedWidth = (scale) => (scale.width = Y_AXIS_WIDTH);

/** `tell` words a point for the tooltip. A baseline is dashed. */
function line(name, data, tell, more = {}) {
  const colour = more.colour ?? colourOf(name);
  const borderDash = name === run.frozen ? [6, 4] : baselines.has(name) ? [2, 3] : [];
  const look = { borderColor: colour, backgroundColor: colour, borderWidth: 2, borderDash, borderJoinStyle: "round" };
  return { label: name, data, tell, colour, showLine: true, pointRadius: 0, pointHoverRadius: 4, clip: 12, ...look, ...more };
}

function draw(canvas, { datasets, x, y, byFrame = false, plugins = [], settings = {} }) {
  const options = {
    parsing: false,
    layout: { autoPadding: false, padding: { top: 10, right: 14 } },
    interaction: { mode: "nearest", intersect: false, axis: byFrame && datasets.length <= 12 ? "x" : "xy" },
    scales: { x, y },
    plugins: { legend: { display: false }, tooltip: { enabled: false, external: chartTip }, ...settings },
  };
  const chart = Chart.getChart(canvas);
  if (!chart) return new Chart(canvas, { type: "scatter", data: { datasets }, plugins, options });
  Object.assign(chart, { data: { datasets }, options }).update();
  return chart;
}

const plots = new Map();
const inSight = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) plots.get(target).seen(isIntersecting);
});

class Plot {
  /** `configure` may also set the plot's remark and height. */
  constructor(place, title, explanation, configure) {
    this.configure = configure;
    this.canvas = element("canvas", { role: "img", "aria-label": title });
    this.frame = element("div", { class: "frame" }, this.canvas);
    this.remark = element("p", { class: "remark" });
    const caption = element("figcaption", {}, title, explanation && about(explanation));
    this.figure = element("figure", { class: "card", "data-title": title }, caption, this.frame, this.remark);
    place.append(this.figure);
    plots.set(this.figure, this);
    inSight.observe(this.figure);
  }

  seen(isSeen) {
    this.isSeen = isSeen;
    if (isSeen) this.bringUpToDate();
  }

  outdate() {
    this.isStale = true;
    if (this.isSeen) this.bringUpToDate();
  }

  bringUpToDate() {
    if (this.isStale) draw(this.canvas, this.configure(this));
    this.isStale = false;
  }
}

addEventListener("beforeprint", () => {
  for (const plot of plots.values()) if (!plot.figure.closest("details:not([open])")) plot.bringUpToDate();
});
