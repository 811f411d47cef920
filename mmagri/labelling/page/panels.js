// Draws the page from its state. Names of files and classes are only ever set as text.

// No greens and no reds, which vanish among leaves and fruit.
const COLOURS = ["#3ce6eb", "#faeb3c", "#e15ae6", "#5c9cff", "#ffa528", "#b49bff", "#ffbed2", "#f2f2f2"];
const HINTS = {
  regions:
    "Click a region, or drag across several. One that touches the selected object joins it; Shift joins " +
    "anyway. Right-click removes. Click an object to select it.",
  brush: "Drag to paint, right-drag to erase. Shift paints onto the selected object anywhere. [ and ] set the size.",
  loop: "Draw around an object that no region fits. Shift adds to the selected object; right-drag removes.",
  cut: "Draw a line all the way across an object to split it in two.",
};

export const $ = (id) => document.getElementById(id);
export const all = (selector) => [...document.querySelectorAll(selector)];

// As training matches them.
const classKey = (name) => name.normalize("NFKC").toLowerCase().trim().replace(/\s+/g, " ");

// The listed spelling of a class, which is added if it is new.
export function knownClass(state, name) {
  if (!state.classes.some((one) => classKey(one) === classKey(name))) state.classes.push(name);
  return state.classes.find((one) => classKey(one) === classKey(name));
}

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function tinted(element, state, name) {
  element.style.setProperty("--colour", COLOURS[state.classes.indexOf(knownClass(state, name)) % COLOURS.length]);
  return element;
}

function row(value, isPressed, text, note) {
  return make("button", { value, ariaPressed: String(isPressed) }, make("span", {}, text), make("kbd", {}, note));
}

export function build(folder) {
  document.title = `${folder.folder} · mmagri label`;
  const slider = (name, range) =>
    make("label", { className: "slider" }, name === "ir" ? "infrared" : name,
      make("input", { type: "range", name, ...range }), make("output", {}));
  $("sliders").append(
    slider("k", { min: 2, max: folder.max_k }),
    ...folder.features.map((name) => slider(name, { min: 0, max: folder.max_weight, step: 0.1 })),
  );
  $("photos").append(...folder.photos.map((photo) => make("option", { value: photo.key }, photo.name)));
  $("propose").hidden = !folder.has_model;
  for (const button of all("aside button[data-key]")) {
    const { key } = button.dataset;
    button.append(make("kbd", {}, { enter: "↵", delete: "Del" }[key] ?? key.toUpperCase()));
  }
}

export function drawObjects(state) {
  const { objects } = state.labels;
  $("masks").replaceChildren(...objects.map((object) => {
    const path = tinted(document.createElementNS($("stage").namespaceURI, "path"), state, object.label);
    path.setAttribute("d", object.outline);
    path.dataset.id = object.id;
    path.classList.toggle("by-model", object.by_model);
    path.classList.toggle("selected", object.id === state.selected);
    return path;
  }));
  $("objects").replaceChildren(...objects.map(({ id, label, by_model }) =>
    tinted(row(id, id === state.selected, label, by_model ? "model-labelled" : ""), state, label)));
  $("classes").replaceChildren(...state.classes.map((name, index) =>
    tinted(row(name, name === state.label, name, index < 9 ? index + 1 : ""), state, name)));

  const selected = objects.find((object) => object.id === state.selected);
  $("rename").replaceChildren(...state.classes.map((name) => make("option", { value: name }, name)));
  $("rename").value = selected ? knownClass(state, selected.label) : "";
  $("selection").disabled = !selected;
}

export function drawControls(state) {
  const { labels, photos } = state;
  for (const [group, value] of [["tools", state.tool], ["views", state.view]]) {
    for (const button of $(group).children) button.ariaPressed = String(button.value === value);
  }
  for (const control of all("#views button, #sliders input")) {
    control.disabled = labels.missing.includes(control.name || control.value);
  }
  for (const input of all(".slider input")) input.nextElementSibling.value = input.value;
  photos.forEach(({ name, objects }, index) => {
    const option = $("photos").options[index];
    const text = objects === null ? name : `✓ ${name}`;
    if (option.textContent !== text) option.textContent = text;
  });
  const index = photos.findIndex((photo) => photo.key === state.photo);
  const done = photos.filter((photo) => photo.objects !== null).length;
  $("photos").value = state.photo;
  $("progress").textContent = `${index + 1} of ${photos.length}, ${done} labelled`;
  $("previous").disabled = index <= 0;
  $("next").disabled = index === photos.length - 1;
  $("undo").disabled = !labels.can_undo;
  $("redo").disabled = !labels.can_redo;
  $("empty").hidden = labels.revision !== "";
  $("hint").textContent = `${HINTS[state.tool]} The wheel zooms; Space or the middle button pans.`;

  const locked = labels.locked && `Locked: ${labels.locked}`;
  $("message").textContent = [locked || state.message, ...labels.notes].join(" ").trim();
  const saved = labels.objects.length ? "Saved" : "Saved as empty";
  const resting = labels.locked ? "Locked" : labels.revision ? saved : "No labels yet";
  $("status").value = state.pending ? "Working…" : state.isOffline ? "No connection" : resting;
  document.body.ariaBusy = String(state.pending > 0);
}
