// Tables: sorting them, hiding the rows that are not chosen, and cutting them to fit paper.

const natural = new Intl.Collator("en", { numeric: true });
// How much heading fits beside the names on A4, and the least that a column takes of it.
const LETTERS_ON_PAPER = 78;
const LEAST_LETTERS = 10;

/** Empty values stay last in both directions. */
function sorted(items, valueOf, descending) {
  const isEmpty = (value) => value === "" || Number.isNaN(value);
  const keyed = items.map((item) => [valueOf(item), item]);
  keyed.sort(([a], [b]) => {
    if (isEmpty(a) || isEmpty(b)) return isEmpty(a) - isEmpty(b);
    const order = typeof a === "number" && typeof b === "number" ? a - b : natural.compare(a, b);
    return descending ? -order : order;
  });
  return keyed.map(([, item]) => item);
}

/** Marks and returns the heading that the address sorts by. Its plain name puts the best first. */
function sortOf(table, otherwise = "") {
  const wanted = address.get(`sort.${table.dataset.name}`) ?? otherwise;
  let found = null;
  for (const heading of table.tHead.rows[0].cells) {
    heading.removeAttribute("aria-sort");
    if (heading.dataset.sort === wanted.replace(/^-/, "")) {
      found = { heading, descending: heading.dataset.sign > 0 !== wanted.startsWith("-") };
      heading.setAttribute("aria-sort", found.descending ? "descending" : "ascending");
    }
  }
  return found;
}

const rowsAsWritten = new WeakMap();

function arrange(table) {
  const body = table.tBodies[0];
  if (!rowsAsWritten.has(table)) rowsAsWritten.set(table, [...body.rows]);
  const box = table.parentElement;
  if (box.classList.contains("scrolled")) box.scrollTop = 0;
  box.classList.remove("scrolled");
  const sort = sortOf(table);
  const valueOf = (row) => {
    const cell = row.cells[sort.heading.cellIndex];
    const text = cell.dataset.value ?? cell.textContent;
    return text === "" || Number.isNaN(Number(text)) ? text : Number(text);
  };
  const rows = sort ? sorted(rowsAsWritten.get(table), valueOf, sort.descending) : rowsAsWritten.get(table);
  if (rows.some((row, i) => row !== body.rows[i])) body.append(...rows);
  const shown = new Set([...chosen(), ...baselines.keys()]);
  for (const row of rows.filter((each) => each.dataset.owners)) {
    row.hidden = !JSON.parse(row.dataset.owners).some((name) => shown.has(name));
  }
}

/** Each heading is [key, label, sign, explanation]. */
function tableOf(name, headings, rows = []) {
  const head = headings.map(([key, label, sign, text]) =>
    element("th", { scope: "col", "data-sort": key, "data-sign": sign }, element("button", {}, label), text && about(text)),
  );
  const body = element("tbody", {}, rows);
  const table = element("table", { class: "figures", "data-name": name }, element("thead", {}, element("tr", {}, head)), body);
  return element("div", { class: rows.length > 20 ? "scroll long" : "scroll" }, table);
}

function numberCell(value, text, details, kind = "") {
  const attributes = { class: `number ${kind}`, "data-value": Number.isNaN(value) ? "" : value };
  return element("td", attributes, element("b", {}, text), " ", details ? element("small", {}, details) : null);
}

document.addEventListener("click", ({ target }) => {
  const heading = target.closest("th[data-sort]");
  if (!heading || target.matches(".about")) return;
  const key = `sort.${heading.closest("table").dataset.name}`;
  go({ [key]: address.get(key) === heading.dataset.sort ? `-${heading.dataset.sort}` : heading.dataset.sort });
});

document.addEventListener("scroll", ({ target }) => target.scrollTop && target.matches(".long") && target.classList.add("scrolled"), true);

for (const table of $$("table")) follow(["pick", `sort.${table.dataset.name}`], () => arrange(table));

for (const row of $$(".board tbody tr, .board tfoot tr")) {
  const [name] = JSON.parse(row.dataset.owners);
  const other = run.scored.find((each) => each !== name);
  $(".swatch", row).style.color = colourOf(name);
  if (other) $("a.name", row)?.setAttribute("href", `#${new URLSearchParams({ a: name, b: other, at: "compare" })}`);
}

const splitSelect = $("#split");
if (splitSelect) {
  splitSelect.addEventListener("change", () => go({ split: splitSelect.value }));
  follow(["pick", "split", "sort.split"], () => {
    const name = (splitSelect.value = oneOf("split", $$("option", splitSelect).map((option) => option.value)));
    const place = $("#splits > div");
    $("#splits > .remark").textContent = scores.get(name).about;
    // The template has escaped it.
    if (place.dataset.score !== name) place.innerHTML = parts.get(`split ${name}`) ?? notice(NO_ROOM).outerHTML;
    place.dataset.score = name;
    $$("table", place).forEach(arrange);
  });
}

/** Paper cannot scroll, so a wide table is printed as several, each with the first column. */
function cutForPaper(table) {
  const ranges = [];
  let room = 0;
  for (const heading of [...table.rows[0].cells].slice(1)) {
    const letters = Math.max($("button", heading).textContent.length, LEAST_LETTERS);
    if (letters > room) {
      ranges.push([heading.cellIndex]);
      room = LETTERS_ON_PAPER;
    }
    ranges.at(-1)[1] = heading.cellIndex + 1;
    room -= letters;
  }
  if (ranges.length < 2) return;
  table.classList.add("not-on-paper");
  for (const range of ranges) {
    const piece = element("table", { class: `${table.className.replace("not-on-paper", "")} on-paper` });
    for (const section of table.children) {
      const rows = [...section.rows].filter((row) => !row.hidden);
      const cells = (row) => [row.cells[0], ...[...row.cells].slice(...range)];
      const copies = rows.map((row) => element("tr", {}, cells(row).map((cell) => cell.cloneNode(true))));
      piece.append(element(section.tagName, {}, copies));
    }
    table.parentElement.append(piece);
  }
}

let openedForPaper = [];
addEventListener("beforeprint", () => {
  $$(".on-paper").forEach((piece) => piece.remove());
  $$("table.figures").forEach(cutForPaper);
  openedForPaper = $$("#provenance details:not([open])");
  for (const details of openedForPaper) details.open = true;
});
addEventListener("afterprint", () => {
  $$(".on-paper").forEach((piece) => piece.remove());
  $$(".not-on-paper").forEach((table) => table.classList.remove("not-on-paper"));
  for (const details of openedForPaper) details.open = false;
});
