// Line charts, bars and scales. Colour never works alone: a series has its marker and its name too.

// Matplotlib's markers, as paths about the origin.
const MARKERS = {
  o: "M-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0", ".": "M-2 0a2 2 0 1 0 4 0a2 2 0 1 0-4 0",
  s: "M-3-3h6v6h-6z", D: "M0-3.6 3.6 0 0 3.6-3.6 0z", "^": "M0-3.6 3.6 3h-7.2z", v: "M0 3.6 3.6-3h-7.2z",
  "<": "M-3.6 0 3 3.6v-7.2z", ">": "M3.6 0-3 3.6v-7.2z",
  P: "M-1.3-4h2.6v2.7h2.7v2.6h-2.7v2.7h-2.6v-2.7h-2.7v-2.6h2.7z",
  X: "M0-2 3-5 5-3 2 0 5 3 3 5 0 2-3 5-5 3-2 0-5-3-3-5z",
};

function ticks(low, high, most) {
  const power = 10 ** Math.floor(Math.log10((high - low) / most));
  const step = power * [1, 2, 2.5, 5, 10].find((times) => (high - low) / (power * times) <= most + 1e-9);
  const first = Math.ceil(low / step - 1e-9);
  return range(Math.floor(high / step + 1e-9) - first + 1).map((index) => (first + index) * step);
}

let clips = 0;

// A series has a name, a colour, and `lines` of [x, y] or [x, y, tooltip]. It may have a marker,
// a width, a dash, an opacity, or `fill` to be an area.
function chart({ series, width, height, right, low = 0, high = 1, xLabel, yLabel, xTick = short, label }) {
  const margin = { left: yLabel ? 50 : 34, right: 18, top: 10, bottom: xLabel ? 40 : 22 };
  const pad = 0.04 * (high - low), floor = height - margin.bottom, end = width - margin.right;
  const x = (value) => +(margin.left + (value / right) * (end - margin.left)).toFixed(1);
  const y = (value) => +(floor - ((value - low + pad) / (high - low + 2 * pad)) * (floor - margin.top)).toFixed(1);
  const draw = (one) => svg("g", { class: "series", "data-name": one.name },
    one.width !== 0 && svg("path", {
      d: one.lines.map((line) => `M${line.map((point) => `${x(point[0])} ${y(point[1])}`).join("L")}`).join(""),
      fill: one.fill ?? "none", stroke: one.colour, "stroke-width": one.width ?? 1.2,
      "stroke-dasharray": one.dash, opacity: one.opacity, "stroke-linejoin": "round",
    }),
    one.marker && one.lines.flat().filter((point) => point[0] > 0).map(([across, up, tooltip]) =>
      svg("path", { d: MARKERS[one.marker], fill: one.colour, transform: `translate(${x(across)} ${y(up)})` },
        tooltip && svg("title", {}, tooltip))));
  const clip = `clip${clips++}`, ring = svg("circle", { class: "ring", r: 0 });
  const node = svg("svg", { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label },
    svg("clipPath", { id: clip }, svg("rect", { x: margin.left - 10, width: end - margin.left + 16, height: floor })),
    ticks(low, high, height > 200 ? 6 : 3).map((value) => [
      svg("path", { class: value ? "grid" : "axis", d: `M${margin.left} ${y(value)}H${end}` }),
      svg("text", { x: margin.left - 6, y: y(value) + 4, "text-anchor": "end" }, short(value)),
    ]),
    ticks(0, right, width > 300 ? 6 : 2).map((value) => [
      svg("path", { class: "axis", d: `M${x(value)} ${floor}v4` }),
      svg("text", { x: x(value), y: floor + 17, "text-anchor": "middle" }, xTick(value)),
    ]),
    svg("path", { class: "axis", d: `M${margin.left} ${margin.top}V${floor}H${end}` }),
    xLabel && svg("text", { x: (margin.left + end) / 2, y: height - 4, "text-anchor": "middle" }, xLabel),
    yLabel && svg("text", { transform: `translate(12 ${(floor + margin.top) / 2}) rotate(-90)`, "text-anchor": "middle" }, yLabel),
    svg("g", { "clip-path": `url(#${clip})` }, series.map(draw), ring));
  return { node, mark: (across, up) => filled(ring, { cx: x(across), cy: y(up), r: 8 }, []) };
}

const swatch = (one) => svg("svg", { viewBox: "-12 -6 24 12", width: 24, height: 12, "aria-hidden": "true" },
  one.width !== 0 && svg("path", { d: "M-12 0H12", stroke: one.colour, "stroke-width": one.width ?? 1.2, "stroke-dasharray": one.dash }),
  one.marker && svg("path", { d: MARKERS[one.marker], fill: one.colour }));

// Pointing at an entry brings its series forward in `plot`, and pressing it keeps it there.
function legend(series, plot) {
  let pinned = null;
  const stress = (name) => {
    for (const group of plot.querySelectorAll(".series")) {
      group.classList.toggle("faded", known(name) && "name" in group.dataset && group.dataset.name !== name);
    }
  };
  const buttons = series.filter((one) => one.name).map((one) => html("button", {
    type: "button", "aria-pressed": "false", title: one.meaning,
    pointerenter: () => stress(one.name), pointerleave: () => stress(pinned),
    click: ({ currentTarget }) => {
      pinned = pinned === one.name ? null : one.name;
      for (const button of buttons) button.setAttribute("aria-pressed", button === currentTarget && known(pinned));
      stress(pinned);
    },
  }, swatch(one), one.name));
  return html("div", { class: "legend", role: "group", "aria-label": "Curves to bring forward" }, buttons);
}

// Shares from 0 to 1, each with a name, a colour and perhaps a `mark` to read it against.
function bars(rows, text = percent) {
  const along = (share) => `${100 * Math.min(Math.max(share ?? 0, 0), 1)}%`;
  return html("table", { class: "bars" }, rows.map((row) => html("tr", { class: row.kind, title: row.meaning },
    html("th", { scope: "row" }, row.name),
    html("td", { class: "bar" }, html("div", { class: "track" },
      html("div", { style: { width: along(row.share), background: row.colour } }),
      known(row.mark) && html("span", { role: "img", "aria-label": row.markText, title: row.markText, style: { left: along(row.mark) } }))),
    html("td", { class: "value" }, text(row.share)))));
}

// A response for each level of a factor. Levels that are numbers are joined by a line.
function levelChart(factor, levels, responses, low, high) {
  const width = 80 + Math.min(Math.max(16 * levels.length, 70), 300), floor = 96;
  const x = (level) => 48 + ((width - 56) * (level + 0.5)) / levels.length, y = (value) => floor - 6 - (72 * (value - low)) / (high - low);
  const points = responses.flatMap((value, level) => (known(value) ? [[x(level), y(value), `${levels[level]}: ${number(value)}`]] : []));
  const mark = (level, index) => (/^#[\da-f]{6}$/i.test(level)
    ? svg("rect", { x: x(index) - 5, y: floor + 5, width: 10, height: 10, fill: level, stroke: "#888" })
    : index % Math.ceil(levels.length / 20) === 0 && svg("text", { transform: `translate(${x(index) + 4} ${floor + 9}) rotate(-50)`, "text-anchor": "end" }, level.slice(-9)));
  return svg("svg", { class: "chart", width, viewBox: `0 0 ${width} 150`, role: "img", "aria-label": `Response against ${factor}. ${points.map((point) => point[2]).join("; ")}` },
    svg("text", { x: 48, y: 11 }, factor), svg("path", { class: "axis", d: `M46 16V${floor}H${width - 6}` }),
    [low, high].map((value) => svg("text", { x: 42, y: y(value) + 4, "text-anchor": "end" }, short(value))),
    levels.every((level) => Number.isFinite(+level)) && svg("path", { d: `M${points.map((point) => `${point[0]} ${point[1]}`).join("L")}`, fill: "none", stroke: "#0072b2" }),
    points.map(([cx, cy, tooltip]) => svg("circle", { cx, cy, r: 3.5, fill: "#0072b2" }, svg("title", {}, tooltip))),
    levels.map(mark));
}

// One value among those of its layer, with the baselines named.
function scale(own, values, baselines = {}) {
  const marks = Object.entries(baselines), all = [...values, ...marks.map((mark) => mark[1])];
  const low = all.reduce((a, b) => Math.min(a, b)), high = all.reduce((a, b) => Math.max(a, b));
  const x = (value) => (8 + 214 * (high > low ? (value - low) / (high - low) : 0.5)).toFixed(0);
  const anchor = (place) => (place < 40 ? "start" : place > 190 ? "end" : "middle");
  return svg("svg", { class: "scale", viewBox: "0 0 230 32", "aria-hidden": "true" },
    svg("path", { class: "grid", d: "M8 10H222" }),
    svg("path", { class: "others", d: distinct(values.map(x)).map((place) => `M${place} 6v8`).join("") }),
    marks.map(([name, value]) => [
      svg("path", { class: "baseline", d: `M${x(value)} 1v18` }),
      svg("text", { x: x(value), y: 30, "text-anchor": anchor(x(value)) }, name),
    ]),
    known(own) && svg("circle", { cx: x(own), cy: 10, r: 4.5 }));
}
