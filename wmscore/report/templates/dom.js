// Elements, and the one tooltip. Text is only ever set as text.

const $ = (selector, within = document) => within.querySelector(selector);
const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];

function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null) made.setAttribute(name, value);
  }
  made.append(...children.flat().filter((child) => child != null && child !== false));
  return made;
}

const swatch = (colour) => element("i", { class: "swatch", style: `color: ${colour}` });
const about = (text) => element("button", { class: "about", "aria-label": text }, "?");
const notice = (text) => element("p", { class: "notice" }, text);

/** `options` are values, or pairs of a value and its label. */
function fill(select, options, value) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  select.replaceChildren(...pairs.map(([each, label]) => new Option(label, each)));
  select.value = value;
}

const tip = $("#tip");

function showTip(lines, x, y) {
  tip.replaceChildren(...lines.map((line) => element("div", {}, line)));
  tip.hidden = false;
  tip.style.left = "0";
  const { width, height } = tip.getBoundingClientRect();
  tip.style.left = `${Math.max(4, Math.min(x + 10, document.documentElement.clientWidth - width - 4))}px`;
  tip.style.top = `${y + 14 + height > innerHeight ? Math.max(4, y - height - 14) : y + 14}px`;
}

for (const type of ["mouseover", "focusin", "click"]) {
  document.addEventListener(type, ({ target }) => {
    if (target.matches?.(".about")) {
      const { left, bottom } = target.getBoundingClientRect();
      showTip([target.getAttribute("aria-label")], left - 20, bottom - 8);
    } else if (target.tagName !== "CANVAS") {
      tip.hidden = true;
    }
  });
}
addEventListener("scroll", () => (tip.hidden = true), { passive: true });
addEventListener("keydown", ({ key }) => key === "Escape" && (tip.hidden = true));
