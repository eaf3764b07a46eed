// Response against angle, for one item and for a layer. Angles on the axes are in units of π.

const STYLE = dataOf(document.getElementById("style"));
const PATHS = {
  invariance_curve: { name: "invariant path", colour: STYLE.invariant, marker: "o", width: 2.4 },
  selectivity_curve: { name: "selective path", colour: STYLE.selective, marker: "s", width: 2.4 },
  random_curve: { name: "random walk", colour: STYLE.control, marker: ".", width: 1.6 },
};
const MOST_LINES = 60;
const inPi = (value) => radians(value * Math.PI);

// Every curve starts at its centre, with a response of 1.
const fromCentre = (points) => [[0, 1], ...points.filter((point) => known(point[0]) && known(point[1]))];

const pathLine = (layer, responses, name) => fromCentre(layer.arrays.angle.map((angle, step) =>
  [angle / Math.PI, responses[step], `${name} at ${radians(angle)}: ${number(responses[step])}`]));

const cosine = (right) => ({
  name: "linear unit (cosine)", colour: "#000", dash: "5 4",
  lines: [range(61).map((step) => [(right * step) / 60, Math.cos((Math.PI * right * step) / 60)])],
});

// A transformation's levels, from the least amount to the most.
function levelsOf({ arrays }, row, index) {
  return arrays.transformation_amount[index]
    .map((amount, level) => ({
      amount, angle: arrays.transformation_angle[row][index][level], response: arrays.transformation_response[row][index][level],
    }))
    .filter((level) => known(level.angle) && known(level.response))
    .sort((a, b) => Math.abs(a.amount) - Math.abs(b.amount));
}

function transformationSeries(layer, row) {
  return (layer.arrays.transformation ?? []).flatMap((name, index) => {
    const levels = levelsOf(layer, row, index), [colour, marker] = STYLE.transformations[name];
    const line = (some) => fromCentre(some.map(({ amount, angle, response }) =>
      [angle / Math.PI, response, `${name} ${short(amount)}, at ${radians(angle)}: ${number(response)}`]));
    const one = { name, colour, marker, meaning: STYLE.meanings[name] };
    if (!levels.length) return [];
    // Each sign of the amount is one way out of the optimum. A mirror is a jump.
    if (name === "mirror") return { ...one, width: 0, lines: [line(levels)] };
    return { ...one, lines: [1, -1].map((sign) => line(levels.filter((level) => sign * level.amount > 0))) };
  });
}

// The responses that a diagram must have room for, up to an angle and just past it.
function extent(series, right) {
  const seen = series.flatMap((one) => one.lines).flatMap((line) =>
    line.filter((point, step) => point[0] <= right + 1e-4 || line[step - 1][0] < right - 1e-4 && point[0] < 1.3 * right));
  return { low: Math.min(0, ...seen.map((point) => point[1])), high: Math.max(1, ...seen.map((point) => point[1])) };
}

// `view.right` is the reader's zoom, which lasts from one item to the next.
function diagram(layer, row, isUnit, view) {
  const paths = Object.entries(PATHS).map(([variable, look]) =>
    ({ ...look, lines: [pathLine(layer, layer.arrays[variable][row], look.name)] }));
  const changes = transformationSeries(layer, row), curves = [...paths, ...changes];
  const between = { fill: "#f1f1f1", colour: "none", lines: [[...paths[0].lines[0], ...[...paths[1].lines[0]].reverse()]] };
  const widest = Math.max(...curves.flatMap((one) => one.lines.flat().map((point) => point[0])));
  const middle = widest > 0.5001 ? 0.6 : 0.5;
  const rights = [1, middle, 0.1].filter((right, index, all) => widest > (all[index + 1] ?? 0) + 1e-4);
  // A line that runs off the edge shows that there is more. A mirror's lone point would not.
  const isAllSeen = changes.every((one) => one.width !== 0 || one.lines[0].every((point) => point[0] <= middle));
  const plot = html("div"), keys = html("div");
  let drawn, marked = [0, 1];
  const zoom = menu("Angles up to", () => { view.right = rights[zoom.index]; draw(); });
  zoom.offer(rights.map(inPi), Math.max(rights.indexOf(view.right ?? (isAllSeen ? middle : 1)), 0));
  function draw() {
    const right = rights[zoom.index], baseline = isUnit ? [cosine(right)] : [];
    drawn = chart({
      series: [between, ...baseline, ...changes, ...paths], right, ...extent(curves, right),
      width: NARROW.matches ? 350 : 580, height: NARROW.matches ? 270 : 330, xTick: inPi,
      xLabel: `angle from the ${isUnit ? "optimum" : "reference"}`, yLabel: isUnit ? "normalised response" : "fitness",
      label: "Response against angle. The numbers are in the table below.",
    });
    drawn.mark(...marked);
    refill(plot, drawn.node);
    refill(keys, legend([...paths, ...baseline, ...changes], plot));
  }
  draw();
  const numbers = lazyTable("The numbers of these curves", ["curve", "amount", "angle", isUnit ? "response" : "fitness"], () => [
    ...Object.entries(PATHS).flatMap(([variable, { name }]) =>
      layer.arrays.angle.map((angle, step) => [name, "", radians(angle), number(layer.arrays[variable][row][step])])),
    ...(layer.arrays.transformation ?? []).flatMap((name, index) =>
      levelsOf(layer, row, index).map((level) => [name, short(level.amount), radians(level.angle), number(level.response)])),
  ]);
  const note = isUnit
    ? `1 is the optimum's response and 0 the blank's. ${changes.length ? "The paths are the best and the worst found, so they should enclose every transformation, as far as they go." : ""}`
    : "Fitness is 1 for the reference's own responses, and 0.37 for ones as different as an unrelated image's.";
  const node = panel("diagram", `${isUnit ? "Response" : "Fitness"} against angle`, null,
    html("div", { class: "zoom" }, zoom.node), plot, keys, html("p", { class: "note" }, note), chartButtons("response against angle", () => drawn.node), numbers);
  return { node, mark: (angle, response) => drawn.mark(...(marked = [angle / Math.PI, response])) };
}

// Thin lines for the items that are ok, and thick ones for their mean.
function layerSeries(layer) {
  const rows = range(layer.numbers.length).filter((row) => layer.arrays.status[row] === "ok");
  const each = [], means = [];
  for (const [variable, { name, colour }] of rows.length ? Object.entries(PATHS) : []) {
    const curves = rows.map((row) => layer.arrays[variable][row]);
    const mean = curves[0].map((first, step) => known(first) ? curves.reduce((sum, curve) => sum + curve[step], 0) / curves.length : null);
    means.push({ colour, width: 2.2, lines: [pathLine(layer, mean)] });
    if (name !== "random walk") each.push({ colour, width: 0.7, opacity: 0.35, lines: curves.slice(0, MOST_LINES).map((curve) => pathLine(layer, curve)) });
  }
  return [...each, ...means];
}
