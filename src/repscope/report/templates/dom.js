// Elements and numbers. Text only ever enters the page as text nodes and attribute values.

const NARROW = matchMedia("(max-width: 40rem)");

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (name === "style") Object.assign(node.style, value);
    else if (value != null && value !== false) node.setAttribute(name, value);
  }
  return refill(node, children);
}

// Children may be nested in arrays, and left out by being null or false.
function refill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return node;
}

const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// A large block is parsed only when it is first needed.
const parsed = new WeakMap();
function dataOf(script) {
  if (!parsed.has(script)) parsed.set(script, JSON.parse(script.textContent));
  return parsed.get(script);
}

const range = (count) => [...Array(count).keys()];
const distinct = (values) => [...new Set(values)];
const known = (value) => value != null;
const words = (name) => name.replaceAll("_", " ");
const capital = (text) => text[0].toUpperCase() + text.slice(1);
const signed = (text) => text.replace(/^-(?=[0.]*%?$)/, "").replace(/^-/, "−");
const short = (value) => signed(String(Number(value.toPrecision(3))));
const radians = (angle) => (angle ? `${short(angle / Math.PI).replace(/^1$/, "")}π` : "0");

function number(value) {
  if (!known(value)) return "–";
  const size = Math.abs(value);
  if (size >= 1e6 || (size > 1e-6 && size < 1e-3)) return signed(value.toExponential(1));
  return signed(value.toFixed(size >= 100 ? 0 : size >= 10 ? 1 : 3));
}

function percent(share) {
  if (!known(share)) return "–";
  if (share > 1e-6 && share < 0.001) return `${(100 * share).toPrecision(share < 1e-4 ? 1 : 2)}%`;
  return signed(`${(100 * share).toFixed(Math.abs(share) < 0.0995 ? 1 : 0)}%`);
}

// A labelled menu. It hides when there is nothing to choose, unless `always`.
function menu(name, changed, always = false) {
  const select = html("select", { "aria-label": name, change: changed });
  const node = html("label", {}, html("span", {}, name), select);
  return {
    node,
    get index() { return select.selectedIndex; },
    set index(index) { select.selectedIndex = index; },
    get text() { return select.value; },
    set text(text) { if ([...select.options].some((option) => option.value === text)) select.value = text; },
    // What was chosen stays chosen if it is still on offer.
    offer(texts, otherwise = 0) {
      const kept = texts.indexOf(select.value);
      refill(select, texts.map((text) => html("option", { value: text }, text)));
      select.selectedIndex = kept < 0 ? Math.min(otherwise, texts.length - 1) : kept;
      node.hidden = texts.length < 2 && !always;
    },
  };
}

function picture(url, alt) {
  if (!url) return html("span", { class: "picture blank", role: "img", "aria-label": alt || "no picture" });
  // Few pixels are shown as squares, which is what the model was given.
  const load = ({ target }) => target.classList.toggle("coarse", target.width > 3 * target.naturalWidth);
  return html("img", { class: "picture", src: url, alt, load });
}

// From a picture's address, or from a picture that is made already.
function tile(source, alt, ...lines) {
  const node = source instanceof Node ? source : picture(source, alt);
  return html("figure", { class: "tile" }, node, pictureButton(node, alt ?? node.ariaLabel),
    html("figcaption", {}, lines.map((line) => html("span", {}, line))));
}

const panel = (name, title, note, ...content) =>
  html("div", { class: `panel ${name}` }, html("h4", {}, title), content, note && html("p", { class: "note" }, note));

// A table that is built when it is first opened.
function lazyTable(title, heads, rows) {
  const line = (tag, cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  const toggle = ({ target }) => {
    if (target.children.length > 1) return;
    const table = html("table", {}, html("thead", {}, line("th", heads)), html("tbody", {}, rows().map((row) => line("td", row))));
    target.append(html("div", { class: "wide tall", tabindex: 0 }, table), tableButtons(table, title));
  };
  return html("details", { toggle }, html("summary", {}, title));
}
