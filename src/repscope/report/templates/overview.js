// A row of pictures for each stage of one model. Pressing one opens it in the browser.

const MOST_STAGES = 8, ACROSS = 8;

const evenly = (values, most) => (values.length <= most ? values : range(most).map((step) => values[Math.floor((step * values.length) / most)]));

// Some of a layer's items, each with one picture or a pair, and a caption.
function firsts(entry, isUnit) {
  const { search, survey, pictures } = entry;
  const best = (unit) => survey?.top.sources[rowIn(survey, unit)]?.length > 0 && patch(survey, "top", rowIn(survey, unit), 0, "");
  const drawn = pictures?.numbers.filter((_, row) => pictures.status[row] === "ok") ?? [];
  if (drawn.length) {
    return evenly(drawn, drawn.some(best) ? ACROSS / 2 : ACROSS).map((unit) => [unit, [picture(pictures.urls[rowIn(pictures, unit)], ""), best(unit)]]);
  }
  if (!search) return evenly(survey?.numbers.filter((_, row) => survey.top.sources[row].length) ?? [], ACROSS).map((unit) => [unit, [best(unit)]]);
  return search.numbers.slice(0, isUnit ? ACROSS : ACROSS / 2).map((item, row) => {
    const [url, start] = search.details[row]?.inversion?.[0] ?? [], status = search.arrays.status[row];
    const caption = [url && `SSIM ${number(search.arrays.inversion_ssim[row][start])}`, status !== "ok" && status];
    return [item, [picture(search.covers[row], ""), !isUnit && picture(url, "")], caption.filter(Boolean).join(", ")];
  });
}

function stageRows(entries, kind, open) {
  const isUnit = kind.item === "unit", count = Math.min(entries.length, MOST_STAGES);
  const indices = range(count).map((step) => Math.round((step * (entries.length - 1)) / Math.max(count - 1, 1)));
  const shown = indices.map((index) => dataOf(entries[index])), inverted = shown.find((entry) => entry.inversion)?.inversion;
  const series = shown.map(({ search }) => (search?.arrays.angle && !inverted ? layerSeries(search) : null));
  const limits = extent(series.flatMap((some) => some ?? []).filter((one) => !one.opacity), 0.5);
  const button = (entry, index, [item, pictures, caption]) =>
    html("button", { type: "button", class: pictures.filter(Boolean).length > 1 && "double", "aria-label": `Open ${kind.item} ${unitName(entry, item)} of ${entry.layer}`, click: () => open(index, item) },
      html("span", { class: "pair" }, pictures), html("span", { class: "name" }, isUnit && labelOf(entry, item) || (isUnit && String(item)), " ", caption && html("em", {}, caption)));
  const beside = ({ inversion, layer, search }, place) => {
    if (inversion) return tile(inversion.urls[1], `The photograph, rebuilt from ${layer}`, inversion.status === "ok" ? "rebuilt" : "not matched");
    if (inverted && place === count - 1) return tile(inverted.urls[0], "The original photograph", html("strong", {}, "the original"));
    return series[place] && chart({
      series: [...(isUnit ? [cosine(0.5)] : []), ...series[place]], right: 0.5, ...limits, width: 220, height: 130, xTick: inPi,
      label: `Mean response against angle in ${search.layer}`,
    }).node;
  };
  const counted = (entry) => `${(entry.numbers ?? entry.search.numbers).length.toLocaleString("en")} ${kind.item}s`;
  return [
    count < entries.length && html("p", { class: "note" }, `${count} of the ${entries.length} layers. The browser below has them all.`),
    shown.map((entry, place) => html("div", { class: `stage${inverted ? " inverted" : series.some(Boolean) ? " charted" : ""}` },
      html("p", {}, html("strong", {}, entry.layer), html("span", { class: "note" }, counted(entry))),
      html("div", { class: "firsts" }, firsts(entry, isUnit).map((one) => button(entry, indices[place], one))),
      beside(entry, place))),
    series.some(Boolean) && html("p", { class: "note keys" }, `Curves are ${isUnit ? "normalised response" : "fitness"} against angle, thick for the mean:`,
      [...Object.values(PATHS), ...(isUnit ? [cosine(1)] : [])].map((one) => html("span", {}, swatch({ ...one, marker: null }), one.name))),
  ];
}

function overview(root, scripts, kind, open) {
  const rows = html("div"), model = menu("Model to show across depth", show);
  function show() {
    refill(rows, stageRows(scripts.filter((script) => script.dataset.model === model.text), kind, (index, item) => open(model.text, index, item)));
  }
  model.offer(distinct(scripts.map((script) => script.dataset.model)));
  root.append(html("div", { class: "controls" }, model.node), rows);
  show();
}
