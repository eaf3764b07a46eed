// What a survey, a picture and the scenes show of one unit.

const photographs = (file) => dataOf([...document.querySelectorAll("script.photographs")].find((one) => one.dataset.file === file));
const decoded = new Map();

// Where a unit stands in one part of its layer's entry, or -1.
function rowIn(part, unit) {
  if (!part) return -1;
  part.rows ??= new Map(part.numbers.map((one, row) => [one, row]));
  return part.rows.get(unit) ?? -1;
}

function labelOf(entry, unit) {
  const labels = [entry.search, entry.pictures, entry.survey].map((part) => {
    const { unit_id: ids, unit_name: names, source } = part?.arrays ?? part ?? {};
    return (ids ?? names ?? source)?.[rowIn(part, unit)];
  });
  return labels.find((label) => known(label) && label !== "");
}

const unitName = (entry, unit) => `${unit}${known(labelOf(entry, unit)) ? ` (${labelOf(entry, unit)})` : ""}`;

// The part of a photograph that drove a unit, at its true size. It moves inside at an edge.
function patch(survey, end, row, rank, alt) {
  const source = survey[end].sources[row]?.[rank];
  if (typeof source !== "number") return picture(null, alt);
  const [, url, trueWidth] = photographs(survey.file)[source], place = survey[end].places[row][rank];
  const canvas = html("canvas", { class: "picture", role: alt ? "img" : null, "aria-label": alt || null, "aria-hidden": !alt && "true" });
  if (!decoded.has(url)) decoded.set(url, new Promise((done) => html("img", { src: url, load: ({ target }) => done(target) })));
  decoded.get(url).then((image) => {
    const scale = image.naturalWidth / trueWidth, whole = [Math.round(image.naturalHeight / scale), trueWidth];
    const size = place.every(known) ? survey.size.map((side, axis) => Math.min(Math.round(side), whole[axis])) : whole;
    const [top, left] = size.map((side, axis) => Math.round(Math.min(Math.max((place[axis] ?? 0) - (side - 1) / 2, 0), whole[axis] - side)));
    [canvas.height, canvas.width] = size;
    canvas.classList.toggle("coarse", canvas.width < 24);
    canvas.getContext("2d").drawImage(image, ...[left, top, size[1], size[0]].map((x) => x * scale), 0, 0, size[1], size[0]);
  });
  return canvas;
}

function photographsPanel(entry, unit) {
  const { survey } = entry, row = rowIn(survey, unit);
  if (row < 0) return null;
  const tiles = (end, how) => survey[end].sources[row].map((source, rank) => {
    const name = typeof source === "number" ? photographs(survey.file)[source][0] : source;
    return tile(patch(survey, end, row, rank, `${how} ${rank + 1} for unit ${unit} of ${entry.layer}`), null, number(survey[end].responses[row][rank]), name);
  });
  const [top, bottom] = [tiles("top", "Highest"), tiles("bottom", "Lowest")], many = survey.images.toLocaleString("en");
  return [
    panel("highest", "What drives it most", top.length ? `The best places in ${many} images, with their responses.` : `None of ${many} images drives it above the blank.`, html("div", { class: "tiles" }, top)),
    bottom.length > 0 && panel("lowest", "What lowers it most", null, html("div", { class: "tiles" }, bottom)),
  ];
}

function picturePanel(entry, unit) {
  const { pictures } = entry, row = rowIn(pictures, unit), [ratio, kept] = ["natural_ratio", "steadiness"].map((name) => pictures?.[name]?.[row]);
  if (row < 0) return null;
  const note = pictures.status[row] === "ok"
    ? `${known(ratio) ? `It gains ${short(ratio)} times what the best photograph does. ` : ""}Shifted, scaled and tinted, it keeps ${percent(kept)} of its gain.`
    : "No picture was found that drives this unit.";
  return panel("drawn", "What it looks for", note, pictures.status[row] === "ok" && tile(pictures.urls[row], `The picture of unit ${unit} of ${entry.layer}`));
}

function tolerancePanel({ survey, twin }, unit) {
  const values = survey?.tolerance?.[rowIn(survey, unit)];
  return values?.some(known) && panel("tolerances", "The changes that it tolerates",
    `1 if a change does not matter, and 0 if nothing of its response is left.${twin ? " The tick is the median unit of the shuffled twin." : ""}`,
    bars(survey.changes.map((name, index) => ({ name, share: values[index], colour: "#009E73", mark: twin?.[name], markText: `the twin: ${twin?.[name]}` })),
      (value) => (known(value) ? signed(value.toFixed(2)) : "–")));
}

function scenesPanel(entry, unit) {
  const row = rowIn(entry, unit);
  return entry.scenes?.length > 0 && panel("scenes", "Its scene factors", "The share of this unit's variance over the scenes. The tick is the whole layer's. The residual is what only combinations explain.",
    entry.scenes.map(({ design, position, terms, units, layer: whole, sampled }) => [
      html("p", { class: "design" }, `On ${design}${position ? `, at ${position}` : ""}.${sampled ? " From a sample: a share near zero can be negative." : ""}`),
      units[row].some(known)
        ? bars(terms.map((name, term) => ({
          name, share: units[row][term], mark: whole[term], markText: `the layer: ${percent(whole[term])}`,
          colour: name === "residual" ? "#bbb" : "#56B4E9",
        })))
        : html("p", { class: "note" }, "Its response hardly varied over these scenes."),
    ]));
}

function curvesPanel(entry, unit) {
  const curves = (entry.scenes ?? []).flatMap((one) => one.curves).map(([factor, levels, all]) => [factor, levels, all[rowIn(entry, unit)]]);
  const values = curves.flatMap((curve) => curve[2]).filter(known), [low, high] = [Math.min(...values), Math.max(...values)];
  return high > low && panel("curves", "Its tuning curves", "Its mean response to each level of each factor, on one scale.",
    html("div", { class: "levels" }, curves.map(([factor, levels, responses]) => {
      const node = levelChart(factor, levels, responses, low, high);
      return html("div", {}, node, chartButtons(`${factor} tuning of unit ${unit} of ${entry.layer}`, () => node));
    })));
}

// A unit or a reference, with all that the page has of it.
function opened(entry, unit, kind, view) {
  const { search, survey } = entry, row = rowIn(search, unit), status = search?.arrays.status[row] ?? "ok";
  const facts = [entry.model, entry.layer, survey?.dead[rowIn(survey, unit)] && "dead: no image moves it"];
  const panels = (...parts) => html("div", { class: "panels" }, parts);
  return [
    html("h3", {}, `${capital(kind.item)} ${unitName(entry, unit)}`, status !== "ok" && [" ", html("span", { class: "badge" }, status)]),
    html("p", { class: "note where" }, facts.filter(Boolean).join(" · ")),
    panels(picturePanel(entry, unit), photographsPanel(entry, unit)),
    row >= 0 && !survey && searched(search, row, kind, view),
    panels(tolerancePanel(entry, unit), scenesPanel(entry, unit)),
    curvesPanel(entry, unit),
    row >= 0 && survey && searched(search, row, kind, view, true),
  ];
}
