// Buttons that save a figure as SVG or PNG, a picture as it is, and a table as CSV.

const PNG_SCALE = 3;
const CHART_STYLE = "text{font:12px sans-serif;fill:#444}.axis{stroke:#888;fill:none}.grid{stroke:#e4e4e4}.ring{display:none}";

function save(url, name, suffix) {
  const stem = name.toLowerCase().replace(/[^\p{L}\p{N}.]+/gu, "-").replace(/^-|-$/g, "").slice(0, 120);
  html("a", { href: url, download: `${stem || "repscope"}.${suffix}` }).click();
}

const textUrl = (text, type) => `data:${type};charset=utf-8,${encodeURIComponent(text)}`;
const svgUrl = (node) => textUrl(new XMLSerializer().serializeToString(node), "image/svg+xml");

async function pngUrl(url, width, height) {
  const image = html("img", { src: url }), canvas = html("canvas", { width, height }), context = canvas.getContext("2d");
  await image.decode();
  context.fillStyle = "#fff";
  context.fillRect(0, 0, width, height);
  context.drawImage(image, 0, 0, width, height);
  return canvas.toDataURL();
}

// `kinds` has a function for each suffix, which gives that file's address.
const saveButtons = (name, kinds) => html("p", { class: "save" }, "Save as ", Object.entries(kinds).map(([suffix, url]) =>
  html("button", { type: "button", "aria-label": `Save as ${suffix.toUpperCase()}: ${name}`, click: async () => save(await url(), name, suffix) }, suffix.toUpperCase())));

function figureButtons(image) {
  const isVector = image.src.startsWith("data:image/svg");
  const size = () => (isVector ? ["width", "height"].map((side) => PNG_SCALE * image.getAttribute(side)) : [image.naturalWidth, image.naturalHeight]);
  const wrapped = ([width, height]) => svgUrl(svg("svg", { width, height }, svg("image", { href: image.src, width, height })));
  return saveButtons(image.alt, { svg: () => (isVector ? image.src : wrapped(size())), png: () => pngUrl(image.src, ...size()) });
}

// `current` gives the chart, which may have been drawn again since.
function chartButtons(name, current) {
  const size = () => ["width", "height"].map((side) => current().viewBox.baseVal[side]);
  const url = () => {
    const copy = current().cloneNode(true), [width, height] = size();
    return svgUrl(filled(copy, { width, height }, [svg("style", {}, CHART_STYLE), [...copy.childNodes]]));
  };
  return saveButtons(name, { svg: url, png: () => pngUrl(url(), ...size().map((side) => PNG_SCALE * side)) });
}

function tableButtons(table, name) {
  const cell = ({ textContent }) => {
    const text = textContent === "-" || textContent === "–" ? "" : textContent.replace(/^−/, "-");
    // A spreadsheet would run such text as a formula.
    const safe = /^[=+\-@\t\r]/.test(text) && !/^-[\d.]+(e[-+]?\d+)?%?( \(.*\))?$/.test(text) ? `'${text}` : text;
    return /[",\n\r]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
  };
  const lines = () => [...table.rows].map((row) => `${[...row.cells].map(cell).join(",")}\n`).join("");
  return saveButtons(name, { csv: () => textUrl(lines(), "text/csv") });
}

function pictureButton(node, name) {
  const click = () => {
    const url = node.toDataURL?.() ?? node.src;
    save(url, name, url.match(/image\/(\w+)/)[1].replace("jpeg", "jpg"));
  };
  return node.matches("img, canvas") && html("button", { type: "button", class: "keep", title: "Save", "aria-label": `Save the picture: ${name}`, click }, "↓");
}

for (const image of document.querySelectorAll("figure > .wide > img")) image.closest("figure").append(figureButtons(image));
for (const table of document.querySelectorAll(".wide > table")) {
  table.parentElement.after(tableButtons(table, `${table.closest("section").querySelector("h2").textContent} table`));
}
