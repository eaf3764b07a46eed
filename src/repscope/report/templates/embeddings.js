// A factor's levels in every layer, each drawn as its picture. Pointing at one finds it in all.

const CANVAS = 640;
const PLANES = [[0, 1], [0, 2], [1, 2]];

// Where each level lies on a canvas, with both axes on one scale.
function placed(points, plane, side) {
  const [xs, ys] = plane.map((axis) => points.map((point) => point[axis] ?? 0));
  const ends = (values) => [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
  const [[left, right], [bottom, top]] = [ends(xs), ends(ys)];
  const zoom = (0.96 * CANVAS - side) / (Math.max(right - left, top - bottom) || 1);
  return xs.map((x, level) => [CANVAS / 2 + (x - (left + right) / 2) * zoom, CANVAS / 2 - (ys[level] - (bottom + top) / 2) * zoom]);
}

function embeddings(root) {
  const scripts = [...root.querySelectorAll("script")], atlas = new Image();
  let data, rings = [];

  const model = menu("Model", pickModel), factor = menu("Factor", pickFactor, true), plane = menu("Components", draw);
  const slider = html("input", { type: "range", min: 0, value: 0, "aria-label": "Level", input: () => point(+slider.value) });
  const preview = html("canvas", { width: 256, height: 256, role: "img" }), caption = html("p", { class: "level" });
  const plots = html("div", { class: "plots" });
  root.append(html("div", { class: "controls" }, model.node, factor.node, plane.node),
    html("div", { class: "embedding" }, html("div", { class: "preview" }, preview, html("div", {}, caption, slider)), plots));

  const own = () => scripts.filter((script) => script.dataset.model === model.text);

  function pickModel() {
    factor.offer(own().map((script) => script.dataset.name));
    pickFactor();
  }

  function pickFactor() {
    data = dataOf(own()[factor.index]);
    slider.max = data.levels.length - 1;
    if (atlas.src === data.atlas) draw();
    else atlas.src = data.atlas;
  }

  function paint(context, level, x, y, side) {
    const [width, height] = [atlas.width / data.across, atlas.height / data.across];
    const [left, top] = [(level % data.across) * width, Math.floor(level / data.across) * height];
    // Half a pixel in, or the neighbouring pictures would bleed at the edges.
    context.drawImage(atlas, left + 0.5, top + 0.5, width - 1, height - 1, x - side / 2, y - side / 2, side, side);
  }

  function plot(name, layer) {
    const title = html("p", {}, html("strong", {}, name), ` ${percent(data.share[layer])} of the variance`);
    if (!(data.dimension[layer] > 0)) {
      return html("figure", {}, title, html("div", { class: "plane empty" }, data.dimension[layer] === 0 ? "no variance of its own" : "no more than chance"));
    }
    const axes = PLANES[plane.index], points = data.points[layer], count = points.length;
    const side = CANVAS * Math.min(Math.max(0.62 / Math.sqrt(count), 0.02), 0.14), places = placed(points, axes, side);
    const depth = 3 - axes[0] - axes[1], stacked = range(count).sort((a, b) => points[a][depth] - points[b][depth]);
    // The picture on top, or else the nearest.
    const pick = ({ offsetX, offsetY, target }) => {
      const away = places.map(([x, y]) => [x - (offsetX * CANVAS) / target.clientWidth, y - (offsetY * CANVAS) / target.clientHeight]);
      const nearest = stacked.reduce((best, level) => (Math.hypot(...away[level]) < Math.hypot(...away[best]) ? level : best));
      point(stacked.findLast((level) => away[level].every((distance) => Math.abs(distance) <= side / 2)) ?? nearest);
    };
    // A finger that moves is scrolling.
    const pointermove = (event) => event.pointerType !== "touch" && pick(event);
    const canvas = html("canvas", {
      width: CANVAS, height: CANVAS, role: "img", tabindex: 0, pointermove, click: pick, keydown,
      "aria-label": `${own()[factor.index].dataset.title} in ${name}. The arrow keys step through the levels.`,
    });
    const context = canvas.getContext("2d"), amounts = data.levels.map(Number);
    context.strokeStyle = "#aaa";
    // Levels that are numbers have an order, which a line can follow.
    if (amounts.every(Number.isFinite) && data.factor !== "style") {
      for (const level of range(count).sort((a, b) => amounts[a] - amounts[b])) context.lineTo(...places[level]);
      context.stroke();
    }
    for (const level of stacked) {
      const [x, y] = places[level];
      paint(context, level, x, y, side);
      if (side > 16) context.strokeRect(x - side / 2, y - side / 2, side, side);
    }
    const ring = html("canvas", { class: "found", width: 96, height: 96, "aria-hidden": "true" }), along = (pixels) => `${(100 * pixels) / CANVAS}%`;
    rings.push((level) => {
      Object.assign(ring.style, { left: along(places[level][0]), top: along(places[level][1]), width: along(side) });
      paint(ring.getContext("2d"), level, 48, 48, 96);
    });
    const [across, up] = axes.map((axis) => `component ${axis + 1}: ${percent(data.held[layer][axis])}`);
    return html("figure", {}, title, html("div", { class: "plane" }, canvas, ring), html("figcaption", {}, html("span", {}, `→ ${across}`), " ", html("span", {}, `↑ ${up}`)),
      saveButtons(`${own()[factor.index].dataset.title} in ${name}`, { png: () => pngUrl(canvas.toDataURL(), CANVAS, CANVAS) }));
  }

  function keydown(event) {
    const by = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1 }[event.key], count = data.levels.length;
    if (!by || event.altKey || event.metaKey) return;
    event.preventDefault();
    point((+slider.value + by + count) % count);
  }

  function point(level) {
    const text = `${data.factor}: ${data.levels[level]}`;
    slider.value = level;
    slider.setAttribute("aria-valuetext", text);
    preview.setAttribute("aria-label", `A stimulus with ${text}`);
    refill(caption, text);
    paint(preview.getContext("2d"), level, 128, 128, 256);
    for (const move of rings) move(level);
  }

  function draw() {
    rings = [];
    refill(plots, data.layers.map(plot));
    point(+slider.value);
  }

  atlas.addEventListener("load", draw);
  plane.offer(PLANES.map(([a, b]) => `${a + 1} and ${b + 1}`));
  model.offer(distinct(scripts.map((script) => script.dataset.model)));
  pickModel();
}

document.querySelectorAll(".embeddings").forEach(embeddings);
