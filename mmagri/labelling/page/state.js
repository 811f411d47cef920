// What the page knows. The server owns the labels; the rest is the user's choices and unfinished gestures.

export const $ = (id) => document.getElementById(id);
export const all = (selector) => [...document.querySelectorAll(selector)];

export const NO_LABELS = { objects: [], missing: [], notes: [] };
export const folder = await (await fetch("api/folder")).json();

// No greens and no reds, which vanish among leaves and fruit.
const COLOURS = ["#3ce6eb", "#faeb3c", "#e15ae6", "#5c9cff", "#ffa528", "#b49bff", "#ffbed2", "#c9a879"];
const storageKey = `mmagri label ${folder.folder}`;
export const stored = JSON.parse(localStorage.getItem(storageKey)) ?? {};

export const state = {
  photo: null,
  labels: NO_LABELS,
  selected: null,
  classes: folder.classes,
  label: folder.classes.includes(stored.label) ? stored.label : (folder.classes[0] ?? "fruit"),
  tool: folder.has_stalks ? "stalk" : folder.has_sam ? "sam" : "regions",
  widths: new Map(stored.widths), // of the next vertex, for each class
  anchor: null, // the first vertex of a stretch, until it has a second
  isLinking: false,
  view: "colour",
  message: "",
  pending: 0,
  isOffline: false,
  batch: null, // while the model goes through the folder: { done, total }
};
if (stored.tool && (stored.tool !== "sam" || folder.has_sam)) state.tool = stored.tool;

export function remember() {
  const { photo, label, tool, widths } = state;
  localStorage.setItem(storageKey, JSON.stringify({ photo, label, tool, widths: [...widths], ...clustering() }));
}

export function clustering() {
  const [k, ...weights] = all("#sliders input").map((input) => Number(input.value));
  return { k, weights };
}

export const objectWithId = (id) => state.labels.objects.find((object) => object.id === id);
export const selectedObject = () => objectWithId(state.selected);
export const photoWithKey = (key) => folder.photos.find((photo) => photo.key === key);
export const classNames = () => (state.classes.length ? state.classes : [state.label]);
export const colourOf = (name) => COLOURS[classNames().indexOf(name) % COLOURS.length];
export const stalkWidth = () => state.widths.get(state.label) ?? Math.max(...(state.labels.size ?? [0]), 400) / 50;

// The stalk that the next click lengthens. A click that waits in the queue names the tool that made it.
export function openStalk(tool = state.tool) {
  const object = selectedObject();
  return tool === "stalk" && object?.lines && object.label === state.label ? object : null;
}

// The proposals that the model is least sure of teach it most. After them, the next unfinished photo in the list.
export function nextToDo() {
  const index = folder.photos.indexOf(photoWithKey(state.photo));
  const others = [...folder.photos.slice(index + 1), ...folder.photos.slice(0, Math.max(index, 0))];
  const proposed = others.filter((photo) => photo.state === "proposed");
  proposed.sort((one, other) => one.confidence - other.confidence);
  return proposed[0] ?? others.find((photo) => photo.state !== "finished");
}
