// Pick a model and a layer, sort its units or references, and open one.

const MOST_STAGES = 8;

// Everything that a layer's items can be sorted by, with a value for each row.
function sortKeys(layer, kind) {
  const { arrays } = layer;
  const keys = [
    ...Object.entries(kind.measures).map(([name, { meaning }]) => ({ name: words(name), values: arrays[name], text: number, meaning })),
    ...(arrays.transformation ?? []).map((name, index) => ({
      name: `explained by ${name}`, values: arrays.explained.map((row) => row[index]), text: percent,
      meaning: `The share of the invariant set that this explains. ${STYLE.meanings[name]}`,
    })),
    ...(layer.scenes ?? []).flatMap(({ design, terms, units }) => terms.map((term, index) => ({
      name: `share of ${term} (${design})`, values: units.map((row) => row[index]), text: percent,
      meaning: "The share of the unit's variance over these scenes.",
    }))),
  ];
  return [{ name: `${kind.item} number`, values: layer.numbers }, ...keys.filter((key) => key.values?.some(known))];
}

// A row for each stage of one model: its first items, and its mean curves on shared axes.
function overview(layers, kind, open) {
  const isUnit = kind.item === "unit", count = Math.min(layers.length, MOST_STAGES);
  const indices = range(count).map((step) => Math.round((step * (layers.length - 1)) / Math.max(count - 1, 1)));
  const shown = indices.map((index) => dataOf(layers[index]));
  const series = shown.map((layer) => (layer.arrays.angle ? layerSeries(layer) : null));
  const limits = extent(series.flatMap((some) => some ?? []).filter((one) => !one.opacity), 0.5);
  const button = (layer, index, row) => {
    const [url, start] = layer.details[row]?.inversion?.[0] ?? [], status = layer.arrays.status[row];
    const caption = isUnit ? layer.numbers[row] : url ? `SSIM ${number(layer.arrays.inversion_ssim[row][start])}` : "";
    return html("button", { type: "button", "aria-label": `Open ${kind.item} ${itemName(layer, row)} of ${layer.layer}`, click: () => open(index, row) },
      html("span", { class: "pair" }, picture(layer.covers[row], ""), !isUnit && picture(url, "")),
      html("span", {}, caption, status !== "ok" && [" ", html("em", {}, status)]));
  };
  return [
    count < layers.length && html("p", { class: "note" }, `${count} of the ${layers.length} layers. All are in the menu below.`),
    shown.map((layer, place) => html("div", { class: `stage ${kind.item}s` },
      html("p", {}, html("strong", {}, layer.layer), html("span", { class: "note" }, layer.arrays.window[0].slice(2).join(" × "))),
      html("div", { class: "firsts" }, range(Math.min(layer.numbers.length, isUnit ? 8 : 4)).map((row) => button(layer, indices[place], row))),
      series[place] && chart({
        series: [...(isUnit ? [cosine(0.5)] : []), ...series[place]], right: 0.5, ...limits, width: 220, height: 130, xTick: inPi,
        label: `Mean response against angle in ${layer.layer}`,
      }).node)),
    series.some(Boolean) && html("p", { class: "note keys" }, `Curves are ${isUnit ? "normalised response" : "fitness"} against angle, thick for the mean:`,
      [...Object.values(PATHS), ...(isUnit ? [cosine(1)] : [])].map((one) => html("span", {}, swatch({ ...one, marker: null }), one.name))),
  ];
}

function explorer(root) {
  const kind = dataOf(root.querySelector("script.kind")), scripts = [...root.querySelectorAll("script.layer")];
  const view = {}, perPage = () => (NARROW.matches ? 8 : 24);
  let layers, layer, keys, order, chosen;

  const model = menu("Model", pickModel), stage = menu("Layer", pickLayer, true);
  const key = menu("Sort by", () => { direction.index = key.index ? 0 : 1; sort(); }), direction = menu("Order", sort);
  const find = html("input", { type: "search", size: 8, input: () => {
    const wanted = find.value.trim(), names = labelsOf(layer);
    const row = order.find((one) => String(layer.numbers[one]) === wanted) ?? order.find((one) => String(names?.[one]) === wanted);
    find.setAttribute("aria-invalid", wanted !== "" && !known(row));
    if (known(row)) choose(row);
  } });
  const list = html("div", { class: "items", role: "listbox", "aria-orientation": "horizontal", "aria-label": `${capital(kind.item)}s`, keydown });
  const turn = (text, by) => html("button", { type: "button", click: () => step(by * perPage() - (order.indexOf(chosen) % perPage())) }, text);
  const [back, forward] = [turn("← Previous", -1), turn("Next →", 1)];
  const counted = html("span", { class: "count", role: "status" }), meaning = html("p", { class: "note meaning" });
  const item = html("article", { class: "item" }), numbers = html("div"), stages = root.querySelector(".overview");
  const controls = html("div", { class: "controls" }, model.node, stage.node, key.node, direction.node,
    html("label", {}, html("span", {}, `Go to ${kind.item}`), find));
  const pager = html("div", { class: "pager" }, back, forward, counted);
  root.querySelector(".browser").append(controls, meaning, list, pager, item, numbers);

  function pickModel() {
    layers = scripts.filter((script) => script.dataset.model === model.text);
    const names = layers.map((script) => script.dataset.layer);
    // One layer can have several results, such as at two positions.
    stage.offer(names.map((name, index) => (names.indexOf(name) === names.lastIndexOf(name) ? name : `${name} (${layers[index].dataset.file})`)), stage.index < 0 ? Math.floor(names.length / 2) : stage.index);
    pickLayer();
  }

  function pickLayer() {
    layer = dataOf(layers[stage.index]);
    keys = sortKeys(layer, kind);
    key.offer(keys.map((one) => one.name));
    refill(numbers, lazyTable(`Every ${kind.item}'s numbers in ${layer.layer}`, [kind.item, "status", ...keys.slice(1).map((one) => one.name)],
      () => range(layer.numbers.length).map((row) => [itemName(layer, row), layer.arrays.status[row], ...keys.slice(1).map((one) => one.text(one.values[row]))])));
    sort();
  }

  function sort() {
    const { values } = keys[key.index], sign = direction.index ? 1 : -1;
    // Those without a value come last in either order.
    order = range(values.length).sort((a, b) => known(values[b]) - known(values[a]) || sign * (values[a] - values[b]));
    refill(meaning, keys[key.index].meaning);
    choose((key.index ? null : order.slice(0, perPage()).find((row) => layer.arrays.status[row] === "ok")) ?? order[0]);
  }

  function step(by) {
    choose(order[Math.min(Math.max(order.indexOf(chosen) + by, 0), order.length - 1)]);
  }

  function keydown(event) {
    const across = getComputedStyle(list).gridTemplateColumns.split(" ").length;
    const by = {
      ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across,
      PageUp: -perPage(), PageDown: perPage(), Home: -Infinity, End: Infinity,
    }[event.key];
    if (!by || event.altKey || event.metaKey) return;
    event.preventDefault();
    step(by);
  }

  function option(row) {
    const { values, text } = keys[key.index], status = layer.arrays.status[row], name = itemName(layer, row);
    const value = text && known(values[row]) ? text(values[row]) : null;
    return html("div", {
      role: "option", "aria-selected": String(row === chosen), tabindex: row === chosen ? 0 : -1, title: name, click: () => choose(row),
      "aria-label": [`${kind.item} ${name}`, status !== "ok" && status, value && `${key.text} ${value}`].filter(Boolean).join(", "),
    }, picture(layer.covers[row], ""), html("span", { class: "name" }, name),
    value && html("strong", {}, value), status !== "ok" && html("em", {}, status));
  }

  function choose(row) {
    chosen = row;
    const first = order.indexOf(row) - (order.indexOf(row) % perPage()), page = order.slice(first, first + perPage());
    const hadFocus = list.contains(document.activeElement);
    refill(list, page.map(option));
    if (hadFocus) list.querySelector("[aria-selected=true]").focus();
    back.hidden = forward.hidden = order.length <= perPage();
    back.setAttribute("aria-disabled", !first);
    forward.setAttribute("aria-disabled", first + page.length === order.length);
    refill(counted, tally(first, page.length));
    refill(item, itemView(layer, row, kind, view));
  }

  function tally(first, shown) {
    const total = order.length, count = (status) => layer.arrays.status.filter((one) => one === status).length;
    const pictured = Object.keys(layer.details).length, many = (n) => n.toLocaleString("en");
    return [
      `${shown < total ? `${many(first + 1)} to ${many(first + shown)} of ` : ""}${many(total)} ${kind.item}${total > 1 ? "s" : ""}`,
      ...["silent", "unconverged"].filter(count).map((status) => `, ${many(count(status))} ${status}`),
      pictured < total - count("silent") ? `. To keep the page small, only ${many(pictured)} have all their pictures: those at the ends of each measure.` : "",
    ].join("");
  }

  const models = distinct(scripts.map((script) => script.dataset.model));
  model.offer(models);
  direction.offer(["highest first", "lowest first"], 1);
  pickModel();
  NARROW.addEventListener("change", () => choose(chosen));
  if (!stages) return;
  const rows = html("div"), pictured = menu("Model to show across depth", showStages);
  function showStages() {
    refill(rows, overview(scripts.filter((script) => script.dataset.model === pictured.text), kind, (index, row) => {
      model.index = pictured.index;
      pickModel();
      stage.index = index;
      pickLayer();
      choose(row);
      list.querySelector("[aria-selected=true]").focus({ preventScroll: true });
      controls.scrollIntoView();
    }));
  }
  pictured.offer(models);
  stages.append(html("div", { class: "controls" }, pictured.node), rows);
  showStages();
}

document.querySelectorAll(".explorer").forEach(explorer);
