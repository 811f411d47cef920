// What the pointer does with each tool.
import { centred, handles, highlight, objectAt, rectangle, ribbon, setPath } from "./overlay.js";
import { drawControls } from "./panels.js";
import { ask, current, edit, enqueueHere, select, send, setSelection } from "./requests.js";
import { $, openStalk, selectedObject, stalkWidth, state } from "./state.js";
import { isInside, zoom } from "./viewer.js";

const GRAB_PX = 8;
const PREVIEW_DELAY_MS = 80;
const WHEEL_NOTCH = 50;
const WIDTH_STEP = 1.12;
let previewTimer = 0;
let wheelTurn = 0;
let clicked = {}; // the lines that the last click sent, with the stalk and the revision that they made

const isNear = (one, other) => Math.hypot(one[0] - other[0], one[1] - other[1]) * zoom() < GRAB_PX;
const handleAt = (point) => handles().find(({ at }) => isNear(at, centred(point)));
const brushRadius = () => Number($("radius").value);
const isOutlining = () => ["regions", "sam"].includes(state.tool);

function pointedAt(point) {
  if (state.isLinking) return objectAt(point, selectedObject()?.is_box ? "never" : "first");
  if (state.tool === "box") return objectAt(point, "first");
  return objectAt(point, state.tool === "select" ? "last" : "never");
}

// The selected stalk's lines, with a handle's vertex replaced by the `vertices`.
function linesWith({ stretch, index, isNew }, ...vertices) {
  const lines = structuredClone(selectedObject().lines);
  lines[stretch].splice(index, isNew ? 0 : 1, ...vertices);
  return lines;
}

const movedLines = (handle, point) => linesWith(handle, [...centred(point), handle.at[2]]);

export function changeWidth(notches) {
  const { min, max } = $("width");
  state.widths.set(state.label, Math.min(Math.max(stalkWidth() * WIDTH_STEP ** notches, min), max));
}

// The open stalk's lines in the order of the clicks. The server turns a lateral that was drawn from its tip.
function openLines(tool) {
  const stalk = openStalk(tool);
  if (!stalk) return [];
  return clicked.id === stalk.id && clicked.revision === state.labels.revision ? clicked.lines : stalk.lines;
}

function addVertex(point, startsStretch) {
  const vertex = [...centred(point), stalkWidth()];
  enqueueHere(async () => {
    const { anchor } = state;
    const lines = structuredClone(openLines("stalk"));
    const last = anchor ?? lines.at(-1)?.at(-1);
    if (last && isNear(last, vertex)) return setSelection(null); // a double click ends the line
    if (!lines.length) state.selected = null;
    if (!last || (startsStretch && !anchor)) return void (state.anchor = vertex);
    if (anchor) lines.push([anchor]);
    lines.at(-1).push(vertex);
    await send(openStalk("stalk") ? "change_line" : "add_line", { lines });
    clicked = { lines, id: state.selected, revision: state.labels.revision };
    state.anchor = null;
  });
}

// Shows what a click would outline.
function preview(point) {
  clearTimeout(previewTimer);
  previewTimer = 0;
  if (!point || state.pending) return setPath("preview", "");
  const mine = (previewTimer = setTimeout(async () => {
    const query = { ...current(), tool: state.tool, x: point[0], y: point[1] };
    const response = await ask("preview", query).catch(() => null);
    const outline = response ? (await response.json()).outline : "";
    if (mine === previewTimer) setPath("preview", outline);
  }, PREVIEW_DELAY_MS));
}

// The outline of what the gesture would make if it ended at this point.
function draft(point, drag, isShiftDown) {
  if (!point || state.isLinking) return "";
  const handle = drag && !drag.isClick ? drag.handle : null;
  if (handle?.opposite) return rectangle(handle.opposite, centred(point));
  if (handle) return ribbon(movedLines(handle, point));
  if (drag && ["box", "sam"].includes(state.tool)) return rectangle(centred(drag.points[0]), centred(point));
  const last = state.anchor ?? (isShiftDown ? null : openLines().at(-1)?.at(-1));
  return last ? ribbon([[last, [...centred(point), stalkWidth()]]]) : "";
}

export function onPress(drag) {
  drag.object = pointedAt(drag.points[0]);
  // While an edit is on its way, the handles may be out of date.
  drag.handle = state.pending || state.isLinking || drag.join ? null : handleAt(drag.points[0]);
  drag.mayPan = state.tool === "select" && !drag.handle;
  preview(null);
}

export function onMove(point, drag, isShiftDown) {
  const radius = { brush: brushRadius(), stalk: stalkWidth() / 2 }[state.tool] ?? 0;
  const nib = point && !state.isLinking ? { cx: point[0], cy: point[1], r: radius } : { r: 0 };
  for (const [name, value] of Object.entries(nib)) $("nib").setAttribute(name, value);
  setPath("draft", draft(point, drag, isShiftDown));

  const isTracing = drag && ["regions", "brush", "loop", "cut"].includes(state.tool);
  $("trail").setAttribute("points", isTracing ? drag.points.join(" ") : "");
  $("trail").setAttribute("stroke-width", state.tool === "brush" ? 2 * radius : 3 / zoom());
  $("trail").classList.toggle("removing", Boolean(drag?.isRemoving));
  if (drag) return;
  const object = point && pointedAt(point);
  highlight(object);
  $("stage").classList.toggle("grabbing", Boolean(point && handleAt(point)));
  preview(point && isOutlining() && !state.isLinking && object === null && isInside(point) ? point : null);
}

export function onWheel(point, turn) {
  const handle = state.tool === "select" && handleAt(point);
  const isOnVertex = handle && !handle.opposite && !handle.isNew;
  if (state.tool !== "stalk" && !isOnVertex) return false;
  // A touchpad sends many small turns where a mouse sends one notch.
  wheelTurn += turn;
  if (Math.abs(wheelTurn) < WHEEL_NOTCH) return true;
  const notches = -Math.sign(wheelTurn);
  wheelTurn = 0;
  if (isOnVertex) {
    enqueueHere(() => {
      const [x, y, width] = selectedObject().lines[handle.stretch][handle.index];
      return send("change_line", { lines: linesWith(handle, [x, y, width * WIDTH_STEP ** notches]) });
    });
  } else {
    changeWidth(notches);
    onMove(point, null);
    drawControls();
  }
  return true;
}

const RELEASES = {
  select({ object, handle, isRemoving }) {
    if (!handle) select(object);
    else if (isRemoving && !handle.opposite && !handle.isNew) edit("change_line", { lines: linesWith(handle) });
  },
  stalk({ points, object, isRemoving, join }) {
    if (isRemoving) enqueueHere(() => setSelection(state.anchor || openStalk("stalk") ? null : object));
    else addVertex(points[0], join);
  },
  box({ points, object, handle, isClick, join }) {
    if (!isClick) edit("add_box", { points, join });
    else if (!handle) select(object);
  },
  sam({ points, object, isClick, isRemoving, join }) {
    if (isRemoving) edit("remove_segment", { points: points.slice(0, 1) });
    else if (isClick && object !== null && !join) select(object);
    else edit("add_segment", { points, join });
  },
  regions({ points, object, isClick, isRemoving, join }) {
    if (isRemoving) edit("remove_regions", { points });
    else if (!isClick || object === null) edit("add_regions", { points, join });
    else if (join && state.selected !== null && object !== state.selected) edit("merge", { points });
    else select(object);
  },
  brush({ points, isRemoving, join }) {
    edit(isRemoving ? "erase" : "paint", { points, join, radius: brushRadius() });
  },
  loop({ points, object, isClick, isRemoving, join }) {
    if (isClick) select(object);
    else edit(isRemoving ? "remove_loop" : "add_loop", { points, join });
  },
  cut({ points, object, isClick }) {
    if (isClick) select(object);
    else edit("cut", { points });
  },
};

export function onRelease(drag) {
  const { points, handle } = drag;
  $("trail").removeAttribute("points");
  if (state.isLinking) {
    state.isLinking = false;
    edit("link", { clicked: drag.object });
  } else if (handle && !drag.isClick) {
    if (handle.opposite) edit("change_box", { points: [handle.opposite, points.at(-1)] });
    else edit("change_line", { lines: movedLines(handle, points.at(-1)) });
  } else if (points.some(isInside) || state.tool === "stalk") {
    // A stalk may run out of the photo. The server moves its vertex to the border.
    RELEASES[state.tool](drag);
  }
}
