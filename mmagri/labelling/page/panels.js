// Draws the panels from the state. Names of files and classes are only ever set as text.
import { $, all, classNames, colourOf, folder, objectWithId, openStalk, photoWithKey, selectedObject, stalkWidth, state } from "./state.js";

const HINTS = {
  select: "Click an object. Drag its vertices or corners; the wheel over a vertex sets its width, and a right-click removes it.",
  stalk: "Click along the stalk from its base, and set the width with the wheel. Start a lateral on its main stem. Ctrl+wheel zooms.",
  drawing: "Click the next vertex. Shift-click skips a hidden stretch. Right-click, double-click or Enter ends the stalk.",
  box: "Drag from corner to corner. With Shift, the box becomes the truss of the selected peduncle.",
  sam: "Click a fruit, or drag a box round it. Shift-click a part that is missing; right-click a part that is wrong.",
  regions: "Click a region, or drag across several. One that touches the selected object joins it. Right-click removes.",
  brush: "Drag to paint, right-drag to erase. Shift paints onto the selected object anywhere. [ and ] set the size.",
  loop: "Draw round an object. Shift adds to the selected object; right-drag removes.",
  cut: "Draw a line all the way across an object to split it in two.",
  linking: "Now click the other one: the peduncle's truss, or the truss's peduncle. Esc cancels.",
};
const STATES = ["finished", "in progress", "proposed", "unlabelled"];
const percent = (share) => `${Math.round(100 * share)}%`;
let shownPhoto = null;
let shownLists = null;

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function row(value, text, note = "") {
  return make("button", { value, title: text }, make("span", {}, make("bdi", {}, text)), make("small", {}, note));
}

function classRow(value, name, note) {
  const button = row(value, name, note);
  button.style.setProperty("--colour", colourOf(name));
  return button;
}

export function build() {
  document.title = `${folder.folder} · mmagri label`;
  const slider = (name, range) =>
    make("label", { className: "slider" }, name === "ir" ? "infrared" : name,
      make("input", { type: "range", name, ...range }), make("output", {}));
  $("sliders").append(
    slider("k", { min: 2, max: folder.max_k }),
    ...folder.features.map((name) => slider(name, { min: 0, max: folder.max_weight, step: 0.1 })),
  );
  for (const photo of folder.photos) $("photos").append(row(photo.key, photo.name));
  $("counts").append(...STATES.map(() => make("span", {})));
  $("model").hidden = !folder.has_model;
  if (!folder.has_sam) Object.assign($("sam"), { disabled: true, title: "Start mmagri label with --sam for this tool" });
  for (const button of all("button[data-key]:not(.bare)")) {
    const shown = button.dataset.key.replace("shift+", "⇧").replace("enter", "↵").replace("delete", "Del");
    button.append(make("kbd", {}, shown === "Del" ? shown : shown.toUpperCase()));
  }
}

function objectNote(object) {
  if (object.is_proposed) return object.score === null ? "proposed" : `proposed, ${percent(object.score)}`;
  if (object.is_ignored) return "ignored";
  if (object.truss !== null) return "linked";
  if (object.is_lateral && object.lines && !object.junction) return "no junction";
  return object.by_model ? "model-labelled" : "";
}

function describeSelection(object) {
  if (!object) return "Nothing is selected.";
  if (object.is_ignored) return "Neither learnt from nor scored.";
  if (object.truss !== null) return `It carries the ${objectWithId(object.truss).label}.`;
  if (object.junction) return "Its junction is recorded.";
  return object.is_lateral && object.lines ? "It starts on no main stem. If its base is hidden, ignore it." : "";
}

function press(group, value) {
  for (const button of $(group).children) {
    const isPressed = String(button.value === String(value));
    if (button.ariaPressed !== isPressed) button.ariaPressed = isPressed;
  }
}

export function drawLists() {
  const { objects } = state.labels;
  const objectRows = objects.map((object) => [object.id, object.label, objectNote(object)]);
  // Rows that are replaced between a press and its release lose the click.
  const lists = JSON.stringify([objectRows, classNames()]);
  if (lists !== shownLists) {
    shownLists = lists;
    $("objects").replaceChildren(...objectRows.map((cells) => classRow(...cells)));
    $("classes").replaceChildren(...classNames().map((name, index) => classRow(name, name, index < 9 ? index + 1 : "")));
    $("rename").replaceChildren(...classNames().map((name) => make("option", { value: name }, name)));
  }
  press("classes", state.label);
  press("objects", state.selected);
  $("objects").querySelector("[aria-pressed=true]")?.scrollIntoView({ block: "nearest" });
  $("object-count").textContent = objects.length || "";

  const selected = selectedObject();
  $("selection").disabled = !selected;
  $("rename").value = selected?.label ?? "";
  $("about").textContent = describeSelection(selected);
  $("ignore").ariaPressed = String(Boolean(selected?.is_ignored));
  $("unlink").hidden = !selected || selected.truss === null;
  $("link").hidden = !$("unlink").hidden;

  const waiting = objects.filter((object) => object.is_proposed).length;
  $("review").hidden = !waiting;
  $("waiting").textContent = `${waiting} proposal${waiting === 1 ? "" : "s"} to review`;
  $("accept").disabled = $("reject").disabled = !selected?.is_proposed;
}

function drawPhotos() {
  const rows = $("photos").children;
  folder.photos.forEach((photo, index) => {
    const note = photo.state === "proposed" && photo.confidence !== null ? percent(photo.confidence) : "";
    const button = rows[index];
    if (button.dataset.state === photo.state && button.lastChild.textContent === note) return;
    button.dataset.state = photo.state;
    button.title = `${photo.name}: ${photo.state}${note && `, with a mean score of ${note}`}`;
    button.lastChild.textContent = note;
  });
  STATES.forEach((name, index) => {
    const count = folder.photos.filter((photo) => photo.state === name).length;
    Object.assign($("counts").children[index], { textContent: `${count} ${name}` }).dataset.state = name;
  });
  if (shownPhoto !== state.photo) {
    shownPhoto = state.photo;
    press("photos", state.photo);
    $("photos").querySelector("[aria-pressed=true]")?.scrollIntoView({ block: "nearest" });
  }
  const { batch } = state;
  $("propose-all").textContent = batch ? `Stop (${batch.done} of ${batch.total})` : "All unlabelled";
}

function drawProgress() {
  const { labels } = state;
  const progress = photoWithKey(state.photo)?.state;
  const isEmpty = !labels.objects.length && progress !== "finished";
  $("finish").hidden = isEmpty;
  $("empty").hidden = !isEmpty;
  $("reopen").hidden = progress !== "finished";
  const resting = { finished: "Finished", unlabelled: "Unlabelled" }[progress] ?? "Saved, not finished";
  const trouble = (state.isOffline && "No connection") || (labels.locked && "Locked");
  $("status").value = state.pending ? "Working…" : trouble || resting;
}

export function drawControls() {
  const { labels } = state;
  document.body.dataset.tool = state.tool;
  document.body.ariaBusy = String(state.pending > 0);
  press("tools", state.tool);
  press("views", state.view);
  for (const control of all("#views button, #sliders input")) {
    control.disabled = labels.missing.includes(control.name || control.value);
  }
  $("width").value = stalkWidth();
  for (const input of all(".slider input")) input.nextElementSibling.value = input.value;
  $("undo").disabled = !labels.can_undo && !state.anchor;
  $("redo").disabled = !labels.can_redo;
  $("link").ariaPressed = String(state.isLinking);
  $("hint").textContent = HINTS[state.isLinking ? "linking" : state.anchor || openStalk() ? "drawing" : state.tool];
  const locked = labels.locked && `Locked: ${labels.locked}`;
  $("message").textContent = [locked || state.message, ...labels.notes].join(" ").trim();
  drawPhotos();
  drawProgress();
}
