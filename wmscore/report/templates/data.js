// The report's data, as report/page_data.py packs it. These scripts are joined into one module.

const packed = JSON.parse(document.getElementById("data").textContent);
const run = packed.essentials;
const parts = new Map(packed.parts);
const leftOut = new Set(packed.leftOut);
const NO_ROOM = "This was left out to keep the file small; “wmscore view OUT” shows it.";

const scores = new Map(run.scores.map((score) => [score.name, score]));
const rowOf = new Map(run.rows.map((name, row) => [name, row]));
const ranks = new Map(run.ranks);
const baselines = new Map(run.baselines);
const shortNames = new Map(run.shortNames);
const brief = (name) => shortNames.get(name) ?? name;
const samples = parts.get("samples") ?? [];
const exhibits = (parts.get("exhibits") ?? []).map((each, i) => ({ ...each, video: parts.get(`video ${i}`) }));

function bytesOf(base64) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(base64);
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

const buffers = new Map();
function bufferOf(name, base64 = parts.get(name)) {
  if (base64 !== undefined && !buffers.has(name)) buffers.set(name, bytesOf(base64).buffer);
  return buffers.get(name);
}

/** A checkpoint's value on each sample; NaN where it has none. */
function clipValues(score, name) {
  return new Float32Array(bufferOf(`clips ${score}`), 4 * samples.length * rowOf.get(name), samples.length);
}

function horizonOf(score, name) {
  const [frames, means] = parts.get(`horizon ${score}`);
  const buffer = bufferOf(`horizon ${score}`, means);
  return [frames, new Float32Array(buffer, 4 * frames.length * rowOf.get(name), frames.length)];
}

/** The row of the comparisons table for a against b. Each pair is stored in one order only. */
function comparisonOf(score, a, b) {
  const [i, j] = [rowOf.get(a), rowOf.get(b)];
  const buffer = bufferOf(`pairs ${score}`);
  if (!buffer || i === j) return null;
  if (i < j) {
    const found = comparisonOf(score, b, a);
    if (!found) return null;
    const verdict = { better: "worse", worse: "better" }[found.verdict] ?? found.verdict;
    return { ...found, difference: -found.difference, low: -found.high, high: -found.low, verdict };
  }
  const pair = new DataView(buffer, 21 * ((i * (i - 1)) / 2 + j), 21);
  const [difference, low, high, p] = [0, 4, 8, 12].map((at) => pair.getFloat32(at, true));
  const verdict = run.verdicts[pair.getUint8(20)];
  return verdict ? { difference, low, high, p, n: pair.getUint32(16, true), verdict } : null;
}

const isShare = (score) => ["rate", "share"].includes(score?.kind);

const formats = new Map();
/** As results/wording.py writes it. */
function written(score, value, signed = false) {
  if (Number.isNaN(value)) return "–";
  if (!formats.has(score)) {
    const places = { minimumFractionDigits: score?.decimals, maximumFractionDigits: score?.decimals };
    const digits = isShare(score) ? { style: "percent" } : score?.decimals == null ? { maximumSignificantDigits: 4 } : places;
    formats.set(score, new Intl.NumberFormat("en", { ...digits, useGrouping: false, roundingMode: "halfEven" }));
  }
  const text = formats.get(score).format(Math.abs(value));
  return (/[1-9]/.test(text) ? (value < 0 ? "-" : signed ? "+" : "") : "") + text;
}

function writtenForClip(score, value) {
  return isShare(score) && (value === 0 || value === 1) ? ["no", "yes"][value] : written(score, value);
}

// The best checkpoint of each run lends the run its colour. No choice changes a colour.
const PALETTE = ["#2f7de1", "#d1539b", "#12a071", "#8a63e0", "#ea6d1c", "#1fa9c2", "#a39323", "#c9332b", "#6b8f2a", "#9c6b4f"];
const GREY = "#858c98";
const runOf = new Map(run.runs.flatMap(([series, names]) => names.map((name) => [name, series])));
const bestOfRuns = new Map();
for (const name of run.checkpoints) {
  if (runOf.has(name) && !bestOfRuns.has(runOf.get(name))) bestOfRuns.set(runOf.get(name), name);
}
const colours = new Map(
  [...new Set([...bestOfRuns.values(), ...run.checkpoints])].map((name, i) => [
    name,
    PALETTE[i] ?? `hsl(${Math.round((i * 137.5) % 360)}, 55%, ${42 + 7 * (i % 3)}%)`,
  ]),
);
const colourOf = (name) => colours.get(name) ?? GREY;
