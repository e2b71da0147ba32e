// The player. A clip is one video of tiles, so the real clip, the generations and the errors cannot drift apart.

const video = $("video");
const scrubber = $("#scrubber");
const picture = document.createElement("canvas");
// `exhibit` is what is on show, `tiles` its canvases, and `frame` the number of the frame in them.
const player = { exhibit: null, tiles: [], frame: 0, wanted: 0, isPlaying: false, request: 0, chart: null };

const isViewable = (exhibit) => Boolean(exhibit.video || exhibit.stills?.some(Boolean));

/** The exhibit in this file that shows these checkpoints on that sample. */
function stored(sample, names) {
  const fitting = exhibits.filter((each) => each.sample === sample && names.every((name) => each.checkpoints.includes(name)));
  const exact = fitting.find((each) => each.checkpoints.length === names.length);
  return exact ?? (run.served && run.hasVideos ? undefined : fitting[0]);
}

function canPlay(sample, names) {
  return (run.served && run.hasVideos) || isViewable(stored(sample, names) ?? {});
}

/** A link to the player, or the bare name where this file has no such clip. */
function clipLink(sample, names, score) {
  if (!canPlay(sample, names)) return sample;
  const to = new URLSearchParams([["clip", sample], ...names.map((name) => ["of", name]), ["on", score], ["at", "watch"]]);
  return element("a", { href: `#${to}`, class: "playable" }, sample);
}

function offered() {
  const names = new Set([...chosen(), ...baselines.keys()]);
  const whole = exhibits.filter((each) => each.checkpoints.every((name) => names.has(name)));
  const partly = exhibits.filter((each) => each.checkpoints.some((name) => chosen().includes(name)));
  return [...new Set([...whole, ...partly])];
}

function wantedClip() {
  if (address.has("clip")) return { sample: address.get("clip"), checkpoints: address.getAll("of"), score: address.get("on") };
  const [first] = offered();
  const [name] = chosenAndScored();
  const [score] = clipScores;
  if (!(run.served && run.hasVideos && name && score) || first?.checkpoints.includes(name)) return first;
  const values = clipValues(score.name, name);
  const [worst] = sorted([...samples.keys()], (i) => values[i], score.sign < 0);
  return { sample: samples[worst], checkpoints: [name], score: score.name };
}

function labelOf({ title, checkpoints, sample }) {
  const label = `${title ?? checkpoints.join(" vs ")} · ${sample}`;
  return checkpoints.reduce((text, name) => text.replace(name, () => brief(name)), label);
}

function listClips(wanted, found) {
  const options = offered().map((each) => [exhibits.indexOf(each), labelOf(each)]);
  const isListed = offered().includes(found);
  fill($("#exhibit"), isListed || !wanted ? options : [["", labelOf(wanted)], ...options], isListed ? exhibits.indexOf(found) : "");
  $("#exhibit").hidden = $("#exhibit").length < (isListed ? 2 : 1);
}

/** `found` is the wanted clip's exhibit, if this file has one. */
async function openClip(wanted, found) {
  const request = ++player.request;
  if (found && (isViewable(found) || !run.served)) return show({ ...found, score: wanted.score ?? found.score });
  if (!wanted || !run.served) return show(null, "This file holds no clip for this choice. “wmscore view OUT” plays every one.");
  $("#watch").setAttribute("aria-busy", true);
  const query = new URLSearchParams([["clip", wanted.sample], ["score", wanted.score ?? ""], ...wanted.checkpoints.map((name) => ["of", name])]);
  // All but a short clip comes twice: its worst stretch at once, and then all of it.
  for (const [suffix, goesOn] of [["", false], ["&whole=1", true]]) {
    let answer;
    try {
      const response = await fetch(`clip?${query}${suffix}`);
      answer = response.ok ? await response.json() : await response.text();
    } catch {
      answer = "“wmscore view” no longer answers";
    }
    if (request !== player.request) return;
    if (typeof answer === "string") return show(null, `This clip cannot be played: ${answer}.`);
    show(answer, "", goesOn);
    if (!answer.more) return;
  }
}

function openingOf(exhibit) {
  const [curve, frame] = Object.hasOwn(exhibit.opens, exhibit.score) ? exhibit.opens[exhibit.score] : [null, 0];
  const drawn = oneOf("curve", [...new Set([curve, ...Object.keys(exhibit.curves)].filter(Boolean))]);
  return { curve: drawn, worst: drawn === curve ? frame : (exhibit.opens[drawn]?.[1] ?? frame) };
}

function show(exhibit, message = "", goesOn = false) {
  const wasPlaying = goesOn && player.isPlaying;
  setPlaying(false);
  player.exhibit = exhibit;
  $("#watch").removeAttribute("aria-busy");
  if (exhibit && !exhibit.video) {
    const stills = "These results are of an earlier format, which kept stills. Run the sweep again for clips.";
    message = exhibit.stills ? stills : exhibit.problem ? `This clip could not be read: ${exhibit.problem}.` : NO_ROOM;
  }
  Object.assign($("#clip-message"), { textContent: message, hidden: !message });
  $("#clip-title").replaceChildren(...(exhibit ? titleOf(exhibit) : []));
  $("#clip-remark").textContent = exhibit ? remarkOn(exhibit) : "";
  $("#timeline").hidden = !exhibit?.video;
  layTiles(exhibit);
  if (!exhibit?.video) return;

  const { webm, first, frames } = exhibit.video;
  Object.assign(scrubber, { min: first, max: first + frames - 1 });
  drawCurve();
  player.wanted = wasPlaying ? player.frame : frameInAddress();
  player.presented = video.requestVideoFrameCallback && 0;
  URL.revokeObjectURL(video.src);
  video.src = URL.createObjectURL(new Blob([bytesOf(webm)], { type: "video/webm" }));
  Object.assign($("#save"), { href: video.src, download: `${labelOf(exhibit).replace(/[^\w.-]+/g, "_")}.webm` });
  video.onloadeddata = () => {
    video.playbackRate = $("#speed").value;
    seek(player.wanted);
    setPlaying(wasPlaying || player.isPlaying);
  };
}

function frameInAddress() {
  const frame = Number.parseInt(address.get("frame"), 10);
  return Number.isNaN(frame) ? openingOf(player.exhibit).worst : frame;
}

function titleOf({ sample, score, checkpoints, values }) {
  const figures = Object.hasOwn(values, score) ? values[score].map((value) => value ?? "none") : [];
  const said = figures.map((figure, i) => `${figure}${checkpoints.length > 1 ? ` for ${brief(checkpoints[i])}` : ""}`).join(", ");
  const explained = scores.has(score) ? [` · ${score}`, about(scores.get(score).about), said && ` ${said}`] : [];
  return [element("b", {}, sample), ...explained];
}

function remarkOn({ checkpoints, notes, seeds, length, video: layout }) {
  const noted = notes.flatMap((lines, i) => (lines ? [`${brief(checkpoints[i])}: ${lines.replaceAll("\n", "; ")}.`] : []));
  const isCut = layout && length > layout.frames;
  return [
    isCut && `Frames ${layout.first} to ${layout.first + layout.frames - 1} of ${length}.`,
    seeds > 1 && `This is the first of ${seeds} seeds, and the scores cover them all.`,
    ...noted,
  ].filter(Boolean).join(" ");
}

function layTiles(exhibit) {
  const place = $("#tiles");
  const layout = exhibit?.video;
  player.tiles = [];
  delete place.dataset.frame;
  place.style.setProperty("--columns", layout?.tiles[0].length ?? 1);
  place.style.setProperty("--shape", layout ? layout.width / layout.height : 3);
  if (!layout) {
    const stills = (exhibit?.stills ?? []).flatMap((jpeg, i) => (jpeg ? [[exhibit.checkpoints[i], jpeg]] : []));
    return place.replaceChildren(...stills.map(([name, jpeg]) => {
      return element("figure", {}, element("figcaption", {}, name), element("img", { src: `data:image/jpeg;base64,${jpeg}`, alt: `Frames of ${name}` }));
    }));
  }
  const { width, height } = layout;
  const scale = element("div", { class: "scale" }, element("i", {}), `Error of 0 to ${layout.full_error} levels of 255`);
  place.replaceChildren(...layout.tiles.flatMap((row, y) => row.map((tile, x) => {
    if (tile === null) return scale;
    const isError = tile.startsWith("error");
    const index = tile === "real" ? -1 : Number(tile.split(" ").at(-1));
    const name = exhibit.checkpoints[index];
    const canvas = element("canvas", { width, height, "data-tile": tile });
    const value = element("output", {});
    player.tiles.push({ canvas, x: x * width, y: y * height, value, index: isError ? -1 : index });
    const label = isError ? `Error of ${brief(name)}` : brief(name ?? "Real");
    const caption = element("figcaption", {}, name && !isError && swatch(colourOf(name)), element("span", { title: name }, label), value);
    return element("figure", { style: `--order: ${2 * (index + 1) + isError}` }, caption, canvas);
  })));
  if (layout.tiles.length === 1 && layout.tiles[0].includes("real")) {
    scale.classList.add("below");
    place.append(scale);
  }
}

function drawCurve() {
  const { exhibit } = player;
  const { curve } = openingOf(exhibit);
  const names = Object.keys(exhibit.curves);
  fill($("#curve-score"), names.map((name) => [name, scores.get(name)?.heading ?? name]), curve);
  $("#curve-score").hidden = $(".curve").hidden = $("#worst").hidden = !curve;
  player.curve = curve;
  player.chart = null;
  if (!curve) return;
  const datasets = exhibit.curves[curve].map((values, i) => {
    const name = exhibit.checkpoints[i];
    const tell = ({ x, y }) => `${brief(name)}: ${written(scores.get(curve), y)} at frame ${x}`;
    const points = values.flatMap((y, x) => (y === null || x < scrubber.min || x > scrubber.max ? [] : [{ x, y }]));
    // A gap where frames have no value.
    return line(name, points, tell, { pointRadius: points.length < 60 ? 2 : 0, spanGaps: 1 });
  });
  const x = tightAxis("", { min: Number(scrubber.min), max: Math.max(scrubber.max, Number(scrubber.min) + 1) });
  const y = axis(scores.get(curve)?.heading ?? curve, { afterFit: fixedWidth, ticks: { maxTicksLimit: 4 } });
  player.chart = draw($("#curve"), { datasets, x, y, byFrame: true, plugins: [{ id: "cursor", afterLayout: () => queueMicrotask(showFrameNumber) }] });
}

function showFrameNumber() {
  const { exhibit, frame, curve, chart } = player;
  if (!exhibit?.video) return;
  scrubber.value = frame;
  $("#frame").textContent = `frame ${frame}`;
  if (chart?.scales.x) $("#cursor").style.left = `${chart.scales.x.getPixelForValue(frame)}px`;
  for (const { value, index } of player.tiles) {
    const found = exhibit.curves[curve]?.[index]?.[frame];
    value.textContent = found == null ? "" : written(scores.get(curve), found);
  }
}

function paint() {
  // A seek may end before its frame has come, so the video's own time is only the second best.
  const seconds = player.presented ?? video.currentTime;
  const layout = player.exhibit?.video;
  if (!layout || video.readyState < 2 || video.seeking) return;
  // Through one copy, since the video may move on between two tiles.
  Object.assign(picture, { width: video.videoWidth, height: video.videoHeight });
  picture.getContext("2d").drawImage(video, 0, 0);
  for (const { canvas, x, y } of player.tiles) canvas.getContext("2d").drawImage(picture, -x, -y);
  // The file's times are rounded to milliseconds.
  player.frame = layout.first + Math.min(Math.floor(seconds * layout.fps + 0.1), layout.frames - 1);
  $("#tiles").dataset.frame = player.frame;
  showFrameNumber();
}

function paintEveryFrame() {
  const next = (_, frame) => {
    player.presented = frame?.mediaTime;
    paint();
    if (video.requestVideoFrameCallback) video.requestVideoFrameCallback(next);
    else requestAnimationFrame(next);
  };
  next();
}

function seek(frame) {
  const { first, frames, fps } = player.exhibit.video;
  player.wanted = Math.min(Math.max(frame, first), first + frames - 1);
  video.currentTime = (player.wanted - first + 0.5) / fps;
}

/** Stops there, and puts the frame into the address, along with the clip that it is of. */
function stopAt(frame) {
  if (!player.exhibit?.video) return;
  setPlaying(false);
  seek(frame);
  const { sample, checkpoints, score } = player.exhibit;
  const clip = address.has("clip") ? {} : { clip: sample, of: checkpoints, on: score };
  go({ ...clip, frame: player.wanted }, { replace: true });
}

function setPlaying(isPlaying) {
  player.isPlaying = isPlaying;
  $("#play").textContent = isPlaying ? "Pause" : "Play";
  // A newer clip or a pause may overtake the request.
  if (isPlaying) video.play().catch(() => {});
  else video.pause();
}

const stepBy = (count) => stopAt((player.isPlaying ? player.frame : player.wanted) + count);
const toggle = () => (player.isPlaying ? stepBy(0) : setPlaying(true));

video.addEventListener("seeked", () => video.paused && paint());
video.addEventListener("error", () => show(null, "This browser cannot play VP9 video. Chrome, Edge and Firefox can."));
// Not the `loop` attribute: under it, Firefox counts the frames' times on past the end.
video.addEventListener("ended", () => setPlaying(player.isPlaying));
$("#play").addEventListener("click", toggle);
$("#tiles").addEventListener("click", ({ target }) => target.tagName === "CANVAS" && toggle());
$("#earlier").addEventListener("click", () => stepBy(-1));
$("#later").addEventListener("click", () => stepBy(1));
$("#worst").addEventListener("click", () => stopAt(openingOf(player.exhibit).worst));
$("#speed").addEventListener("change", ({ target }) => (video.playbackRate = target.value));
$("#curve-score").addEventListener("change", ({ target }) => go({ curve: target.value }));
$("#curve").addEventListener("click", ({ offsetX }) => stopAt(Math.round(player.chart.scales.x.getValueForPixel(offsetX))));
scrubber.addEventListener("input", () => {
  setPlaying(false);
  seek(Number(scrubber.value));
});
scrubber.addEventListener("change", () => stopAt(player.wanted));
$("#exhibit").addEventListener("change", ({ target }) => {
  const { sample, checkpoints, score } = exhibits[target.value] ?? player.exhibit;
  go({ clip: sample, of: checkpoints, on: score, frame: null, curve: null });
});

if (run.hasVideos || exhibits.some(isViewable)) {
  $("#watch").hidden = false;
  paintEveryFrame();
  let opened = null;
  follow(["pick", "clip", "of", "on", "curve", "frame"], () => {
    const wanted = wantedClip();
    const key = JSON.stringify([wanted?.sample, wanted?.checkpoints, wanted?.score]);
    const found = wanted && stored(wanted.sample, wanted.checkpoints);
    listClips(wanted, found);
    if (key !== opened) {
      openClip(wanted, found);
    } else if (player.exhibit?.video) {
      if (player.curve !== openingOf(player.exhibit).curve) drawCurve();
      if (player.wanted !== frameInAddress()) seek(frameInAddress());
    }
    opened = key;
  });
}
