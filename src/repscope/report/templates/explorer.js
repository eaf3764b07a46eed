// Pick a model and a layer, sort its units or references, and open one.

const SHOWN = { all: () => true, searched: (entry, unit) => rowIn(entry.search, unit) >= 0, drawn: (entry, unit) => rowIn(entry.pictures, unit) >= 0 };
const ORDERS = ["highest first", "lowest first"];

// Everything that a layer's items can be sorted by, each with a function that gives an item's value.
function sortKeys(entry, kind) {
  const { search, survey } = entry, arrays = search?.arrays ?? {};
  const key = (name, part, values, text, meaning) => ({ name, text, meaning, value: (unit) => values[rowIn(part, unit)], has: values?.some(known) });
  const column = (rows, index) => rows.map((row) => row[index]);
  return [
    { name: `${kind.item} number`, value: (unit) => unit, has: true },
    key("sparseness", survey, survey?.sparseness, number, "Near 1 if few images drive it, and 0 if all drive it alike."),
    ...(survey?.changes ?? []).map((name, index) => key(`tolerance of ${name}`, survey, column(survey.tolerance, index), (value) => (known(value) ? signed(value.toFixed(2)) : "–"),
      "The correlation between its responses to images and to changed copies.")),
    ...(entry.scenes ?? []).flatMap(({ design, terms, units }) => terms.map((term, index) =>
      key(`share of ${term} (${design})`, entry, column(units, index), percent, "The share of the unit's variance over these scenes."))),
    ...Object.entries(kind.measures).map(([name, { meaning }]) => key(words(name), search, arrays[name], number, meaning)),
    ...(arrays.transformation ?? []).map((name, index) => key(`explained by ${name}`, search, column(arrays.explained, index), percent,
      `The share of the invariant set that this explains. ${STYLE.meanings[name]}`)),
  ].filter((one) => one.has);
}

// What stands under an item's picture: what else was done to it, and what went wrong.
function marks(entry, unit) {
  const { search, survey } = entry, status = search?.arrays.status[rowIn(search, unit)] ?? "ok";
  const done = survey ? ["searched", "drawn"].filter((name) => SHOWN[name](entry, unit)) : [];
  return [...done, status !== "ok" && status, survey?.dead[rowIn(survey, unit)] && "dead"].filter(Boolean);
}

function cover({ search, survey, pictures }, unit) {
  if (survey?.top.sources[rowIn(survey, unit)]?.length) return patch(survey, "top", rowIn(survey, unit), 0, "");
  return picture(search?.covers[rowIn(search, unit)] ?? pictures?.urls[rowIn(pictures, unit)], "");
}

function explorer(root) {
  const kind = dataOf(root.querySelector("script.kind")), scripts = [...root.querySelectorAll("script.layer")];
  const section = root.closest("section").id, prefix = kind.item === "unit" ? "" : "population-";
  const view = {}, perPage = () => (NARROW.matches ? 8 : 24);
  let layers, entry, keys, order, chosen;

  const changed = (update) => () => { update(); remember(); };
  const model = menu("Model", changed(pickModel)), stage = menu("Layer", changed(() => pickLayer(null)), true);
  const key = menu("Sort by", changed(() => { direction.index = key.index ? 0 : 1; sort(chosen, true); }));
  const direction = menu("Order", changed(() => sort(chosen, true))), filter = menu("Show", changed(() => sort(chosen)));
  // Only once the whole number has been typed, or 128 would open 1 and 12 on the way.
  const find = html("input", { type: "search", size: 8, change: changed(() => {
    const wanted = find.value.trim(), named = (text) => entry.numbers.find((unit) => String(text(unit)) === wanted);
    const unit = named((one) => one) ?? named((one) => labelOf(entry, one) ?? NaN);
    find.setAttribute("aria-invalid", wanted !== "" && !known(unit));
    refill(missing, wanted !== "" && !known(unit) && `This layer has no ${kind.item} ${wanted}.`);
    if (known(unit)) reveal(unit);
  }) });
  const list = html("div", { class: "items", role: "listbox", "aria-orientation": "horizontal", "aria-label": `${capital(kind.item)}s`, keydown });
  let first = 0;
  const turn = (text, by) => html("button", { type: "button", click: () => showPage(first + by * perPage()) }, text);
  const [back, forward] = [turn("← Previous", -1), turn("Next →", 1)];
  const counted = html("span", { class: "count", role: "status" }), missing = html("p", { class: "note", role: "status" });
  const item = html("article", { class: "item" }), numbers = html("div"), meaning = html("p", { class: "note meaning" });
  const controls = html("div", { class: "controls" }, model.node, stage.node, filter.node, key.node, direction.node,
    html("label", {}, html("span", {}, `Go to ${kind.item}`), find));
  root.querySelector(".browser").append(controls, missing, meaning, list, html("div", { class: "pager" }, back, forward, counted), item, numbers);

  function pickModel() {
    layers = scripts.filter((script) => script.dataset.model === model.text);
    const names = layers.map((script) => script.dataset.layer);
    // One layer can have several results, such as at two positions.
    const texts = names.map((name, index) => (names.indexOf(name) === names.lastIndexOf(name) ? name : `${name} (${layers[index].dataset.file})`));
    stage.offer(texts, stage.index < 0 ? Math.floor(names.length / 2) : stage.index);
    pickLayer(chosen);
  }

  function pickLayer(unit) {
    entry = dataOf(layers[stage.index]);
    entry.numbers ??= entry.search.numbers;
    keys = sortKeys(entry, kind);
    key.offer(keys.map((one) => one.name));
    const counts = Object.entries(SHOWN).map(([name, has]) => [name, entry.numbers.filter((one) => has(entry, one)).length]);
    filter.offer(counts.filter(([name, count]) => name === "all" || (count && count < entry.numbers.length)).map(([name]) => name));
    refill(numbers, lazyTable(`Every ${kind.item}'s numbers in ${entry.layer}`, [kind.item, "notes", ...keys.slice(1).map((one) => one.name)],
      () => entry.numbers.map((one) => [unitName(entry, one), marks(entry, one).join(", "), ...keys.slice(1).map(({ text, value }) => text(value(one)))])));
    sort(unit);
  }

  // The item that was open stays open. A new order is shown from its `start`.
  function sort(unit, fromStart = false) {
    const { value } = keys[key.index], sign = direction.index ? 1 : -1;
    // Those without a value come last in either order.
    order = entry.numbers.filter((one) => SHOWN[filter.text](entry, one))
      .sort((a, b) => known(value(b)) - known(value(a)) || sign * (value(a) - value(b)));
    refill(meaning, keys[key.index].meaning);
    const isOk = (one) => entry.search?.arrays.status[rowIn(entry.search, one)] === "ok";
    choose(order.includes(unit) ? unit : (key.index ? null : order.slice(0, perPage()).find(isOk)) ?? order[0]);
    if (fromStart) showPage(0);
  }

  function reveal(unit) {
    if (!order.includes(unit)) filter.index = 0;
    sort(unit);
  }

  function keydown(event) {
    const across = getComputedStyle(list).gridTemplateColumns.split(" ").length;
    const by = {
      ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across, Enter: 0, " ": 0,
      PageUp: -perPage(), PageDown: perPage(), Home: -Infinity, End: Infinity,
    }[event.key];
    if (!known(by) || event.altKey || event.metaKey) return;
    event.preventDefault();
    choose(order[Math.min(Math.max(first + [...list.children].indexOf(event.target) + by, 0), order.length - 1)]);
    remember(true);
  }

  function option(unit, isStop) {
    const { value, text } = keys[key.index], name = unitName(entry, unit), notes = marks(entry, unit);
    const shown = text && known(value(unit)) ? text(value(unit)) : null;
    return html("div", {
      role: "option", "aria-selected": String(unit === chosen), tabindex: isStop ? 0 : -1, title: name, click: changed(() => choose(unit)),
      "aria-label": [`${kind.item} ${name}`, ...notes, shown && `${key.text} ${shown}`].filter(Boolean).join(", "),
    }, cover(entry, unit), html("span", { class: "name" }, name), shown && html("strong", {}, shown), notes.map((note) => html("em", {}, note)));
  }

  function showPage(start) {
    if (start < 0 || start >= order.length) return;
    first = start;
    const page = order.slice(first, first + perPage()), hadFocus = list.contains(document.activeElement);
    refill(list, page.map((unit) => option(unit, unit === (page.includes(chosen) ? chosen : page[0]))));
    if (hadFocus) list.querySelector("[tabindex='0']").focus();
    back.hidden = forward.hidden = order.length <= perPage();
    back.setAttribute("aria-disabled", !first);
    forward.setAttribute("aria-disabled", first + page.length === order.length);
    refill(counted, tally(page.length));
  }

  function choose(unit) {
    chosen = unit;
    showPage(order.indexOf(unit) - (order.indexOf(unit) % perPage()));
    refill(item, opened(entry, unit, kind, view));
  }

  function tally(shown) {
    const { search } = entry, total = order.length, many = (n) => n.toLocaleString("en");
    const count = (mark) => order.filter((unit) => marks(entry, unit).includes(mark)).length;
    const pictured = Object.keys(search?.details ?? {}).length, isCut = search && pictured < search.arrays.status.filter((one) => one !== "silent").length;
    return [
      `${shown < total ? `${many(first + 1)} to ${many(first + shown)} of ` : ""}${many(total)} ${kind.item}${total > 1 ? "s" : ""}`,
      ...["drawn", "searched", "dead", "silent", "unconverged"].filter(count).map((mark) => `, ${many(count(mark))} ${mark}`),
      isCut ? `. To keep the page small, only ${many(pictured)} have all their pictures: those at the ends of each measure.` : "",
    ].join("");
  }

  const menus = { model, layer: stage, show: filter, sort: key, order: direction };
  const state = () => ({ ...Object.fromEntries(Object.entries(menus).map(([name, one]) => [name, one.text])), [kind.item]: chosen });

  function remember(replaces = false) {
    goTo(section, Object.fromEntries(Object.entries(state()).map(([name, value]) => [prefix + name, value])), replaces);
  }

  function restore(values) {
    const wanted = (name) => values.get(prefix + name) ?? initial[name];
    model.text = wanted("model");
    pickModel();
    stage.text = wanted("layer");
    pickLayer(null);
    for (const name of ["show", "sort", "order"]) menus[name].text = wanted(name);
    sort(Number(wanted(kind.item)));
  }

  model.offer(distinct(scripts.map((script) => script.dataset.model)));
  direction.offer(ORDERS, 1);
  pickModel();
  const initial = state();
  addressListeners.push(restore);
  NARROW.addEventListener("change", () => choose(chosen));
  const stages = document.querySelector(`.overview[data-item=${kind.item}]`);
  if (!stages) return;
  overview(stages, scripts, kind, (name, index, unit) => {
    model.text = name;
    pickModel();
    stage.index = index;
    pickLayer(null);
    reveal(unit);
    remember();
    list.querySelector("[aria-selected=true]").focus({ preventScroll: true });
    controls.scrollIntoView();
  });
}

document.querySelectorAll(".explorer").forEach(explorer);
