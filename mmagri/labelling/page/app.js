// What each control does. The server edits and saves; the page shows what it answers.
import { $, all, build, drawControls, drawObjects, knownClass } from "./panels.js";
import * as viewer from "./viewer.js";

const NO_LABELS = { objects: [], missing: [], notes: [] };
const PREVIEW_DELAY_MS = 60;
const KEY_ALIASES = { arrowleft: "a", arrowright: "d", escape: "enter", backspace: "delete" };

const folder = await (await fetch("api/folder")).json();
const storageKey = `mmagri label ${folder.folder}`;
const stored = JSON.parse(localStorage.getItem(storageKey)) ?? {};
const state = {
  photos: folder.photos,
  photo: null,
  labels: NO_LABELS,
  selected: null,
  classes: folder.classes,
  label: folder.classes[0],
  tool: "regions",
  view: "colour",
  message: "",
  pending: 0,
  isOffline: false,
};
let queue = Promise.resolve();
let wanted = null; // the photo that was last asked for
let hover = 0;

function clustering() {
  const [k, ...weights] = all("#sliders input").map((input) => Number(input.value));
  return { k, weights };
}

const current = () => ({ photo: state.photo, k: clustering().k, weights: clustering().weights.join() });

async function ask(name, query, body) {
  const options = body && { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(`api/${name}?${new URLSearchParams(query)}`, options).catch(() => null);
  state.isOffline = !response;
  if (!response) throw new Error("mmagri label is not running, so that was not done. Start it again, and open the address that it prints.");
  if (!response.ok) throw new Error(await response.text());
  return response;
}

// Tasks run one at a time, in the order of the clicks, so that each sees the labels that the last one left.
function enqueue(task) {
  state.pending += 1;
  drawControls(state);
  queue = queue.then(task).catch((error) => (state.message = error.message)).then(() => {
    state.pending -= 1;
    drawControls(state);
    localStorage.setItem(storageKey, JSON.stringify({ photo: state.photo, label: state.label, ...clustering() }));
  });
}

function show(labels) {
  state.labels = labels;
  state.selected = labels.selected ?? null;
  if (labels.revision !== undefined) {
    state.photos.find((photo) => photo.key === state.photo).objects = labels.revision ? labels.objects.length : null;
  }
  preview(null);
  drawObjects(state);
}

// Loads a picture unless it is there already, so a slider that has moved on costs no clustering.
async function load(image, name, query) {
  const source = JSON.stringify([name, query]);
  if (image.dataset.source === source) return;
  const picture = await (await ask(name, query)).blob();
  URL.revokeObjectURL(image.href.baseVal);
  image.setAttribute("href", URL.createObjectURL(picture));
  image.dataset.source = source;
}

async function loadPictures() {
  if (!state.labels.size) return;
  if (state.labels.missing.includes(state.view)) state.view = "colour";
  if (state.view === "clusters") await load($("picture"), "regions", { ...current(), filled: 1 });
  else await load($("picture"), "view", { photo: state.photo, channel: state.view });
  if (wanted === state.photo) await load($("borders"), "regions", current());
}

function open(key) {
  wanted = key;
  enqueue(async () => {
    if (key !== wanted) return;
    Object.assign(state, { photo: key, message: "" });
    show(NO_LABELS);
    for (const image of all("#stage image")) {
      image.removeAttribute("href");
      delete image.dataset.source;
    }
    show(await (await ask("labels", { photo: key })).json());
    viewer.setSize(...state.labels.size);
    await loadPictures();
  });
}

function step(by) {
  const photo = state.photos[state.photos.findIndex(({ key }) => key === wanted) + by];
  if (photo) open(photo.key);
}

function edit(action, details = {}) {
  const request = { ...current(), action, label: state.label, ...details };
  enqueue(async () => {
    if (request.photo !== state.photo) return;
    const { selected, labels: { revision } } = state;
    state.message = "";
    try {
      show(await (await ask("edit", {}, { ...request, selected, revision })).json());
    } catch (error) {
      const labels = await (await ask("labels", { photo: state.photo })).json();
      show({ ...labels, selected: labels.revision === revision ? selected : null });
      throw error;
    }
  });
}

function select(id) {
  enqueue(() => {
    Object.assign(state, { selected: id, message: "" });
    drawObjects(state);
  });
}

function chooseClass(name) {
  state.label = knownClass(state, name);
  enqueue(() => drawObjects(state));
}

function preview(point) {
  clearTimeout(hover);
  hover = 0;
  if (!point || state.tool !== "regions" || state.pending) return $("preview").removeAttribute("d");
  const mine = (hover = setTimeout(async () => {
    const response = await ask("preview", { ...current(), x: point[0], y: point[1] }).catch(() => null);
    const outline = response ? (await response.json()).outline : "";
    if (mine === hover) $("preview").setAttribute("d", outline);
  }, PREVIEW_DELAY_MS));
}

function onStroke({ points, object, isClick, isRemoving, join }) {
  const details = { points, join, radius: Number($("radius").value) };
  if (state.tool === "brush") edit(isRemoving ? "erase" : "paint", details);
  else if (state.tool !== "regions" && isClick) select(object);
  else if (state.tool === "cut") edit("cut", details);
  else if (state.tool === "loop") edit(isRemoving ? "remove_loop" : "add_loop", details);
  else if (isRemoving) edit("remove_regions", details);
  else if (!isClick || object === null) edit("add_regions", details);
  else if (join && state.selected !== null && object !== state.selected) edit("merge", details);
  else select(object);
}

function setClustering({ k, weights }) {
  all("#sliders input").forEach((input, index) => (input.value = [k, ...weights][index]));
}

function onKey(event) {
  const key = event.key.toLowerCase();
  const isControls = event.target.matches("select, input[type=range]") && key.startsWith("arrow");
  if (isControls || event.target.matches("form input") || (key === "enter" && event.target.matches("button"))) return;
  const views = all("#views button:enabled");
  const control = all("[data-key]").find((one) => one.dataset.key === (KEY_ALIASES[key] ?? key));
  if (event.ctrlKey || event.metaKey || event.altKey) {
    if (key !== "z" && key !== "y") return;
    edit(key === "y" || event.shiftKey ? "redo" : "undo");
  } else if (control?.dataset.action && !control.hidden) edit(control.dataset.action);
  else if (control === $("finish")) select(null);
  else if (control && !control.hidden) control.click();
  else if (key === "v") views[(views.findIndex((view) => view.value === state.view) + 1) % views.length].click();
  else if (/^[1-9]$/.test(key) && state.classes[key - 1]) chooseClass(state.classes[key - 1]);
  else if (key === "[" || key === "]") $("radius").stepUp(key === "[" ? -2 : 2);
  else return;
  event.preventDefault();
  drawControls(state);
}

function onChoice(id, choose) {
  $(id).addEventListener("click", (event) => {
    const button = event.target.closest("button");
    if (button) choose(button.value);
    drawControls(state);
  });
}

build(folder);
setClustering(stored.weights ? stored : folder.presets.default);
if (state.classes.includes(stored.label)) state.label = stored.label;
viewer.listen({ onStroke, onHover: preview, radius: () => (state.tool === "brush" ? Number($("radius").value) : 0) });
addEventListener("keydown", onKey);
addEventListener("beforeunload", (event) => state.pending && event.preventDefault());
// A clicked button gives up the focus, so that Enter and Space keep their meanings.
addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());

onChoice("tools", (tool) => (state.tool = tool));
onChoice("classes", chooseClass);
onChoice("objects", (id) => select(Number(id)));
onChoice("views", (view) => {
  state.view = view;
  enqueue(loadPictures);
});
for (const button of all("[data-action]")) button.onclick = () => edit(button.dataset.action);
for (const button of all("[data-preset]")) {
  button.onclick = () => {
    setClustering(folder.presets[button.dataset.preset]);
    enqueue(loadPictures);
  };
}
$("sliders").oninput = () => enqueue(loadPictures);
$("radius").oninput = () => drawControls(state);
$("previous").onclick = () => step(-1);
$("next").onclick = () => step(1);
$("photos").onchange = (event) => open(event.target.value);
$("rename").onchange = (event) => edit("rename", { label: event.target.value });
$("finish").onclick = () => select(null);
$("fit").onclick = viewer.fit;
$("new-class").onsubmit = (event) => {
  event.preventDefault();
  const [input] = event.target.elements;
  if (input.value.trim()) chooseClass(input.value.trim());
  input.value = "";
  input.blur();
};

const unlabelled = state.photos.find((photo) => photo.objects === null);
open((state.photos.find((photo) => photo.key === stored.photo) ?? unlabelled ?? state.photos[0]).key);
