// What a search found for one unit or reference.

const STATUS = {
  silent: "Nothing drove this unit above the blank, so it has no optimum and no measures.",
  unconverged: "Its paths kept finding better stimuli than the optimum, or noise could hide one. This is the best stimulus found. It has no measures, and summaries leave it out: try more effort.",
  "not finite": "This unit gives NaN or infinity, so it could not be searched. Look for a division by zero in the model.",
  "no gradient": "This unit responds but has no gradient, so it could not be searched. Measure it with gradients=False.",
  unmoved: "No stimulus changed this unit's response, so it has no least one.",
  unreached: "No stimulus of this energy was found to give the goal's response. This one came nearest.",
  unmatched: "Its inversions did not match its responses, so they say nothing of the layer. Summaries leave it out: try more effort.",
};

// The stimulus, angle and response under a slider that runs from the selective path to the invariant.
function viewer(layer, row, isUnit, view, moved) {
  const { arrays } = layer, detail = layer.details[row], centre = isUnit ? "optimum" : "reference";
  const [, , height, width] = arrays.window[row], [top, left, down, across] = layer.boxes[row];
  const side = (kind, curve, sign) => (moved ? arrays.angle : []).map((angle, step) =>
    ({ name: `${capital(kind)} path`, kind, place: sign * (step + 1), angle, response: arrays[curve][row][step], views: detail?.[`${kind}_path`]?.[step] }))
    .filter((stop) => known(stop.response));
  const stops = [
    ...side("selective", "selectivity_curve", -1).reverse(),
    { name: capital(centre), kind: "centre", place: 0, angle: 0, response: 1, views: { ...detail?.centre, stimulus: layer.covers[row] } },
    ...side("invariant", "invariance_curve", 1),
  ];
  const pictures = html("div", { class: "views" }), readout = html("p", { class: "readout" });
  const slider = html("input", { type: "range", min: 0, max: stops.length - 1, "aria-label": "Place along the two paths", input: show });
  const start = stops.findIndex((stop) => stop.place === view.place);
  slider.value = start < 0 ? stops.findIndex((stop) => !stop.place) : start;
  const outline = () => html("span", { class: "outline", style: {
    top: `${(100 * top) / height}%`, left: `${(100 * left) / width}%`, height: `${(100 * down) / height}%`, width: `${(100 * across) / width}%`,
  } });
  function show() {
    const { name, kind, place, angle, response, views = {} } = stops[slider.value];
    const parts = [name, `angle ${radians(angle)}`, `${isUnit ? "response" : "fitness"} ${number(response)}`];
    const size = `${down} × ${across}`;
    refill(pictures,
      tile(views?.stimulus, `${name}, at an angle of ${radians(angle)}`, down < height ? `Close-up, ${size}` : `Stimulus, ${size}`),
      moved && tile(views?.change, "What the path added", angle ? "What was added" : "Nothing added"),
      views?.window && html("figure", { class: "tile" },
        html("div", { class: "window", style: { aspectRatio: `${width} / ${height}` } }, picture(views.window, "The whole window"), outline()),
        html("figcaption", {}, `Whole ${height}×${width}`)));
    refill(readout, html("strong", { class: kind }, name), parts.slice(1).map((part) => html("span", {}, part)));
    slider.setAttribute("aria-valuetext", parts.join(", "));
    if (moved) { view.place = place; moved(angle, response); }
  }
  show();
  const missing = !moved || detail?.invariant_path ? "" : detail ? " The paths' stimuli were not kept in this result." : " The paths' pictures are left out of this page.";
  return panel("viewer", moved ? "Along the two paths" : `The ${isUnit ? "optimal stimulus" : centre}`,
    `Grey is the blank.${moved ? ` A path is drawn at the contrast of its ${centre}, and what was added at its own.` : " The stimulus is drawn at full contrast."}${missing}`,
    pictures, moved && [readout, slider, html("div", { class: "ends", "aria-hidden": "true" },
      html("span", { class: "selective" }, "← selective"), html("span", {}, centre), html("span", { class: "invariant" }, "invariant →"))]);
}

function explainedPanel({ arrays }, row) {
  if (!known(arrays.unexplained?.[row])) return null;
  const chance = arrays.explained_chance[row], none = arrays.unexplained[row];
  const each = arrays.transformation
    .map((name, index) => ({ name, share: arrays.explained[row][index], colour: STYLE.transformations[name][0], meaning: STYLE.meanings[name] }))
    .filter((one) => known(one.share));
  return panel("explained", "What it is invariant to",
    "The share of the invariant set that each transformation explains. They overlap. Chance is what all of them would explain of random directions.",
    bars([...each, { name: "all together", share: 1 - none, colour: "#222", kind: "total" },
      { name: "by chance", share: chance, colour: STYLE.control }, { name: "none of them", share: none, colour: "#bbb" }]));
}

function gainPanel({ arrays }, row) {
  if (!arrays.contrast_response?.[row].some(known)) return null;
  const right = Math.max(...arrays.gain), responses = arrays.contrast_response[row];
  const points = arrays.gain.map((gain, step) => [gain, responses[step], `gain ${gain}: ${number(responses[step])}`]);
  const series = [
    { colour: "#000", dash: "5 4", lines: [[[0, 0], [right, right]]] },
    { colour: "#222", marker: "o", width: 2, lines: [[[0, 0], ...points.filter((point) => known(point[1]))]] },
  ];
  const { node } = chart({
    series, right, low: Math.min(0, ...responses), high: Math.max(right, ...responses), width: 330, height: 230,
    xLabel: "gain", yLabel: "normalised response", label: `Response against gain. ${points.map((point) => point[2]).join("; ")}`,
  });
  return panel("gain", "Its contrast response", "The optimum, merely scaled. A linear unit follows the dashed line.", node, chartButtons("contrast response", () => node));
}

function naturalPanel(layer, row, isSurveyed) {
  const { natural_source: sources, natural_response: responses } = layer.arrays, urls = layer.details[row]?.natural_top;
  if (!responses?.[row].some(known) || (isSurveyed && !urls)) return null;
  const isCut = layer.boxes[row]?.[2] < layer.arrays.window[row][2];
  return panel("natural", "The natural patches that drive it most",
    `Under each are its response and its file. The optimum's response is ${number(layer.arrays.response[row])}, and the blank's ${number(layer.arrays.baseline[row])}.${isCut && urls ? " They are cut like the close-up." : ""}`,
    html("div", { class: "tiles" }, responses[row].map((response, rank) =>
      known(response) && tile(urls?.[rank], `Natural patch ${rank + 1}`, number(response), sources[row][rank]))));
}

function setPanels(layer, row, isUnit) {
  const detail = layer.details[row] ?? {}, kept = layer.arrays.invariant_set_response?.[row].filter(known) ?? [];
  const tiles = (set, alt) => html("div", { class: "tiles" }, set.map(([url, share], index) =>
    tile(url, `${alt} ${index + 1}`, known(share) ? percent(share) : "")));
  if (isUnit) {
    return detail.invariant_set && panel("set", "Its invariant set",
      `${kept.length} stimuli searched at 0.1π keep ${distinct([Math.min(...kept), Math.max(...kept)].map(number)).join(" to ")} of the response. These are the main directions in which they leave the optimum, each with its share.`,
      tiles(detail.invariant_set, "Invariant direction"));
  }
  return [["invariant", "least"], ["selective", "most"]].map(([kind, how]) => detail[`${kind}_set`] &&
    panel("directions", `Changes that the layer notices ${how}`, `The first of its ${kind} set, at 0.1π, each drawn at full contrast.`, tiles(detail[`${kind}_set`], `${capital(kind)} direction`)));
}

function inversionsPanel(layer, row) {
  const { inversion_ssim: ssim, inversion_mismatch: mismatch } = layer.arrays, found = layer.details[row]?.inversion;
  return found && panel("inversions", "What the layer keeps",
    `The ${found.length} best-matched of ${ssim[row].length} images rebuilt from noise to give the reference's responses.`,
    html("div", { class: "tiles" }, tile(layer.covers[row], "The reference", "reference"),
      found.map(([url, start]) => tile(url, "An inversion", `SSIM ${number(ssim[row][start])}`, `mismatch ${number(mismatch[row][start])}`))));
}

function measuresPanel(layer, row, { measures }) {
  const names = Object.keys(measures).filter((name) => known(layer.arrays[name]?.[row]));
  const bounds = (name) => {
    const ends = distinct(["low", "high"].map((end) => layer.arrays[`${name}_${end}`]?.[row]).filter(known).map(number));
    return ends.length > 1 && ` A much longer search would give about ${ends.join(" to ")}.`;
  };
  return names.length > 0 && panel("measures", "Its measures", "The dot is this one, and grey ticks are the layer's others.",
    html("dl", {}, names.map((name) => html("div", { "data-measure": name },
      html("dt", {}, words(name)), html("dd", { class: "value" }, number(layer.arrays[name][row])),
      html("dd", { class: "among" }, scale(layer.arrays[name][row], layer.arrays[name].filter(known), measures[name].marks)),
      html("dd", { class: "note" }, measures[name].meaning, bounds(name))))));
}

function searched(layer, row, kind, view, isSurveyed) {
  const { arrays } = layer, isUnit = kind.item === "unit", status = arrays.status[row];
  const plot = arrays.invariance_curve?.[row].some(known) ? diagram(layer, row, isUnit, view) : null;
  const where = ["Searched", layer.position && `at ${layer.position}`, layer.goal !== "max" && `with goal ${layer.goal}`].filter(Boolean).join(" ");
  const notice = (text) => html("p", { class: "notice" }, text);
  return [
    html("p", { class: "note where searched" }, `${where} · ${layer.space} space at energy ${short(arrays.energy[row])} · ${arrays.evaluations[row].toLocaleString("en")} evaluations${arrays.stopped?.[row] === "cap" ? " · still gaining at the cap" : ""}`),
    status !== "ok" && notice(STATUS[arrays.cause?.[row]] ?? STATUS[!isUnit ? "unmatched" : typeof layer.goal === "number" ? "unreached" : layer.goal === "min" ? "unmoved" : status]),
    status !== "silent" && !layer.details[row] && notice(`To keep the page small, this ${kind.item}'s other pictures are left out. They are in ${layer.file}, for the figure functions of rs.report to draw.`),
    html("div", { class: "panels" }, inversionsPanel(layer, row)),
    html("div", { class: "panels" }, status !== "silent" && viewer(layer, row, isUnit, view, plot?.mark), plot ? plot.node : naturalPanel(layer, row, isSurveyed)),
    html("div", { class: "panels" }, explainedPanel(layer, row), gainPanel(layer, row)),
    plot && naturalPanel(layer, row, isSurveyed),
    html("div", { class: "panels" }, setPanels(layer, row, isUnit)),
    measuresPanel(layer, row, kind),
  ];
}
