// Talks to the server, which edits and saves. The page shows what it answers.
import { drawOverlay } from "./overlay.js";
import { drawControls, drawLists } from "./panels.js";
import { $, NO_LABELS, all, clustering, folder, nextToDo, photoWithKey, remember, selectedObject, state } from "./state.js";
import * as viewer from "./viewer.js";

const OFFLINE = "mmagri label is not running, so that was not done. Start it again, and open the address that it prints.";
let queue = Promise.resolve();
let wanted = null; // the photo that was last asked for

export const current = () => ({ photo: state.photo, k: clustering().k, weights: clustering().weights.join() });

export async function ask(name, query, body) {
  const options = body && { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(`api/${name}?${new URLSearchParams(query)}`, options).catch(() => null);
  state.isOffline = !response || response.status === 403;
  if (!response) throw new Error(OFFLINE);
  if (!response.ok) throw new Error(await response.text());
  return response;
}

const post = async (name, body) => (await ask(name, {}, body)).json();
const fetchLabels = async () => (await ask("labels", { photo: state.photo })).json();

// Tasks run one at a time, in the order of the clicks, so that each sees the labels that the last one left.
export function enqueue(task) {
  state.pending += 1;
  drawControls();
  queue = queue.then(task).catch((error) => (state.message = error.message)).then(() => {
    state.pending -= 1;
    drawLists();
    drawOverlay();
    drawControls();
    remember();
  });
}

// For a gesture on this photo: it is dropped if another is shown by its turn.
export function enqueueHere(task) {
  const { photo } = state;
  enqueue(() => {
    if (photo !== state.photo) return;
    state.message = "";
    return task();
  });
}

function show(labels) {
  state.labels = labels;
  state.classes = labels.classes ?? state.classes;
  state.selected = labels.selected ?? null;
  Object.assign(photoWithKey(state.photo), labels.progress);
  if (selectedObject()?.is_proposed) setSelection(state.selected);
}

// A selected object's class becomes the chosen one, so that the tools carry on with it.
export function setSelection(id) {
  Object.assign(state, { selected: id, anchor: null, isLinking: false });
  const object = selectedObject();
  if (!object) return;
  state.label = object.label;
  viewer.reveal(object.box);
}

export const select = (id) => enqueueHere(() => setSelection(id));

// Only for a task that is already in the queue.
export async function send(action, details = {}) {
  const { selected, label, labels: { revision } } = state;
  try {
    show(await post("edit", { ...current(), action, label, selected, revision, ...details }));
  } catch (error) {
    const labels = await fetchLabels();
    show({ ...labels, selected: labels.revision === revision ? selected : null });
    throw error;
  }
}

export const edit = (action, details) => enqueueHere(() => send(action, details));

export function addClass(label) {
  enqueue(async () => Object.assign(state, await post("class", { label })));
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

// Fetches what the view and the tool need.
export async function loadPictures() {
  if (!state.labels.size) return;
  if (state.labels.missing.includes(state.view)) state.view = "colour";
  if (state.view === "clusters") await load($("picture"), "regions", { ...current(), filled: 1 });
  else await load($("picture"), "view", { photo: state.photo, channel: state.view });
  if (wanted !== state.photo) return;
  if (state.tool === "regions") await load($("borders"), "regions", current());
  if (state.tool === "sam") {
    const ahead = [nextToDo(), neighbour(1)].filter(Boolean).map((photo) => photo.key);
    await post("prepare", { photos: [state.photo, ...ahead] });
  }
}

async function reloadLabels() {
  const labels = await fetchLabels();
  viewer.setSize(...labels.size);
  show({ ...labels, selected: labels.objects.find((object) => object.is_proposed)?.id });
}

export function open(photo) {
  if (!photo) return;
  wanted = photo.key;
  enqueue(async () => {
    if (photo.key !== wanted) return;
    Object.assign(state, { photo: photo.key, message: "", anchor: null, isLinking: false });
    show(NO_LABELS);
    drawOverlay();
    for (const image of all("#stage image")) {
      URL.revokeObjectURL(image.href.baseVal);
      image.removeAttribute("href");
      delete image.dataset.source;
    }
    await reloadLabels();
    await loadPictures();
  });
}

export const neighbour = (by) => folder.photos[folder.photos.indexOf(photoWithKey(wanted)) + by];

export function finish(action) {
  enqueueHere(async () => {
    const wasFinished = photoWithKey(state.photo).state === "finished";
    await send(action);
    const next = (wasFinished && neighbour(1)) || nextToDo();
    if (next) open(next);
    else state.message = "Every photo is finished. The folder is ready for mmagri train.";
  });
}

// It runs beside the queue, so that the user can label meanwhile. A second call stops it.
export async function proposeForAll() {
  const photos = folder.photos.filter((photo) => photo.state === "unlabelled");
  const batch = (state.batch = state.batch ? null : { done: 0, total: photos.length });
  const failures = [];
  drawControls();
  if (!batch) return;
  for (const photo of photos) {
    try {
      Object.assign(photo, await post("propose", { photo: photo.key }));
      if (photo.key === state.photo && photo.state === "proposed") enqueueHere(reloadLabels);
    } catch (error) {
      failures.push(`${photo.name}: ${error.message}`);
    }
    batch.done += 1;
    drawControls();
    if (state.batch !== batch) return;
    if (state.isOffline) break;
  }
  enqueue(() => {
    const count = photos.filter((photo) => photo.state !== "unlabelled").length;
    const failed = failures.length ? `${failures.length} failed, such as ${failures[0]}` : "U opens the least sure.";
    Object.assign(state, { batch: null, message: `${count} of ${photos.length} photo(s) got proposals. ${failed}` });
  });
}
