// What is open is kept in the address, as #section?name=value, so links, reloading and Back work.

const addressListeners = [];

function address() {
  const [section, query] = location.hash.slice(1).split("?");
  return { section, values: new URLSearchParams(query) };
}

// A step that `replaces` the last leaves no entry for Back.
function goTo(section, changes = {}, replaces = false) {
  const { values } = address();
  for (const [name, value] of Object.entries(changes)) values[known(value) ? "set" : "delete"](name, value);
  const hash = `#${section}${values.size ? `?${values}` : ""}`;
  if (hash !== location.hash) history[replaces ? "replaceState" : "pushState"](null, "", hash);
}

function showSection(id) {
  const section = document.getElementById(id);
  section?.scrollIntoView();
  section?.focus({ preventScroll: true });
}

function followAddress() {
  for (const listener of addressListeners) listener(address().values);
}

addEventListener("popstate", followAddress);
addEventListener("hashchange", () => showSection(address().section));
for (const link of document.querySelectorAll("a[href^='#']")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    goTo(link.hash.slice(1));
    showSection(link.hash.slice(1));
  });
}
