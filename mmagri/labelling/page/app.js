// What each button and key does.
import { build, drawControls } from "./panels.js";
import { addClass, edit, enqueue, enqueueHere, finish, loadPictures, neighbour, open, proposeForAll, select, send } from "./requests.js";
import { $, all, classNames, folder, nextToDo, photoWithKey, selectedObject, state, stored } from "./state.js";
import * as tools from "./tools.js";
import * as viewer from "./viewer.js";

const KEY_ALIASES = { arrowleft: "a", arrowright: "d", escape: "enter", backspace: "delete" };

function setClustering({ k, weights }) {
  all("#sliders input").forEach((input, index) => (input.value = [k, ...weights][index]));
}

function chooseClass(name) {
  enqueue(() => (state.label = name));
}

function rename(name) {
  enqueueHere(async () => {
    await send("rename", { label: name });
    state.label = name;
  });
}

function undo() {
  // A first vertex is not saved yet, so there is nothing for the server to take back.
  enqueueHere(() => (state.anchor ? (state.anchor = null) : send("undo")));
}

function startLinking() {
  enqueueHere(() => {
    if (!selectedObject()) throw new Error("Select a peduncle first, then press K and click its truss.");
    state.isLinking = !state.isLinking;
  });
}

// The second click of a double click would finish the next photo, which nobody has seen. A key has no event.
function finishOnce(event, action) {
  const isRepeated = event?.detail > 1;
  if (!isRepeated && $("picture").dataset.source) finish(action);
}

function nextView() {
  const views = all("#views button:enabled").filter((view) => view.offsetParent);
  views[(views.findIndex((view) => view.value === state.view) + 1) % views.length].click();
}

function resize(by) {
  if (state.tool === "stalk") tools.changeWidth(by);
  else $("radius").stepUp(2 * by);
}

// Keys do not wait for their buttons to be enabled, since the edit that enables one may still be on its way.
function pressKey(key) {
  const control = all("[data-key]").find((one) => one.dataset.key === key);
  if (control?.onclick) control.onclick();
  else control?.click();
  return Boolean(control);
}

function onKey(event) {
  const { target, shiftKey } = event;
  const key = event.key.toLowerCase();
  const isOwnKey = target.matches("input[type=range]") ? key.startsWith("arrow") : key === "enter" && target.matches("button");
  if (isOwnKey || target.matches("form input") || (key === "enter" && event.repeat)) return;
  // By position, since Shift and some keyboards' layouts turn digits into other signs.
  const numbered = classNames()[event.code.match(/^(?:Digit|Numpad)([1-9])$/)?.[1] - 1];
  const name = KEY_ALIASES[key] ?? key;
  if (key === "[" || key === "]") resize(key === "[" ? -1 : 1);
  else if (event.ctrlKey || event.metaKey || event.altKey) {
    if (key !== "z" && key !== "y") return;
    if (key === "y" || shiftKey) edit("redo");
    else undo();
  } else if (numbered) (shiftKey ? rename : chooseClass)(numbered);
  else if (key === "v") nextView();
  else if (!(shiftKey && pressKey(`shift+${key}`)) && !pressKey(name)) return;
  event.preventDefault();
  drawControls();
}

function onChoice(id, choose) {
  $(id).addEventListener("click", (event) => {
    const button = event.target.closest("button");
    if (button) choose(button.value);
  });
}

build();
setClustering(stored.weights ? stored : folder.presets.default);
viewer.listen(tools);
addEventListener("keydown", onKey);
addEventListener("beforeunload", (event) => state.pending && event.preventDefault());
// A control that was used with the mouse gives up the focus, so that the keys keep their meanings.
addEventListener("click", (event) => event.detail && event.target.closest("button, input[type=range], .tick input")?.blur());

onChoice("photos", (key) => open(photoWithKey(key)));
onChoice("classes", chooseClass);
onChoice("objects", (id) => select(Number(id)));
onChoice("tools", (tool) => {
  state.tool = tool;
  enqueue(() => {
    Object.assign(state, { anchor: null, isLinking: false, message: "" });
    return loadPictures();
  });
});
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
$("radius").oninput = drawControls;
$("width").oninput = (event) => {
  state.widths.set(state.label, Number(event.target.value));
  drawControls();
};
$("previous").onclick = () => open(neighbour(-1));
$("next").onclick = () => open(neighbour(1));
$("to-do").onclick = () => open(nextToDo());
$("undo").onclick = undo;
$("finish").onclick = (event) => finishOnce(event, "finish");
$("empty").onclick = (event) => finishOnce(event, "mark_empty");
$("propose-all").onclick = proposeForAll;
$("done").onclick = () => select(null);
$("link").onclick = startLinking;
$("fit").onclick = viewer.fit;
$("rename").onchange = (event) => {
  rename(event.target.value);
  event.target.blur();
};
$("new-class").onsubmit = (event) => {
  event.preventDefault();
  const [input] = event.target.elements;
  if (input.value.trim()) addClass(input.value);
  input.value = "";
  input.blur();
};

open(photoWithKey(stored.photo) ?? nextToDo() ?? folder.photos[0]);
