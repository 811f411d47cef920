// Draws the labels over the photo. They are outlines, so that a fruit's own colour shows.
// Here pixel centres are at whole coordinates, as in the label files' centre lines and junctions.
import { $, colourOf, objectWithId, openStalk, selectedObject, state } from "./state.js";

export const centred = ([x, y]) => [x - 0.5, y - 0.5];
export const dot = ([x, y]) => `M${x} ${y}h0`;
export const rectangle = ([x1, y1], [x2, y2]) => `M${x1} ${y1}H${x2}V${y2}H${x1}Z`;

const boxArea = ({ box: [x1, y1, x2, y2] }) => (x2 - x1) * (y2 - y1);
const boxMiddle = ({ box: [x1, y1, x2, y2] }) => [(x1 + x2) / 2, (y1 + y2) / 2];
let drawn = null;

export function setPath(id, ...parts) {
  for (const path of $(id).querySelectorAll("path")) path.setAttribute("d", parts.flat().join(""));
}

// The outline of each straight piece of a stalk.
export function ribbon(lines) {
  return lines.flatMap((line) => line.slice(1).map(([x2, y2, width2], index) => {
    const [x1, y1, width1] = line[index];
    const length = Math.hypot(x2 - x1, y2 - y1) || 1;
    const side = (x, y, width) => `${x + ((y1 - y2) * width) / length / 2} ${y + ((x2 - x1) * width) / length / 2}`;
    return `M${side(x1, y1, width1)} ${side(x2, y2, width2)} ${side(x2, y2, -width2)} ${side(x1, y1, -width1)}Z`;
  }));
}

// What can be dragged on the selected object: a box's corners, or a stalk's vertices and the places for new ones.
export function handles() {
  const object = selectedObject();
  if (object?.is_box && ["select", "box"].includes(state.tool)) {
    const [x1, y1, x2, y2] = object.box.map((side, index) => (index < 2 ? side : side - 1));
    const corners = [[x1, y1], [x2, y1], [x2, y2], [x1, y2]];
    return corners.map((at, index) => ({ at, opposite: corners[(index + 2) % 4] }));
  }
  if (!object?.lines || (state.tool !== "select" && !openStalk())) return [];
  const vertices = object.lines.flatMap((line, stretch) => line.map((at, index) => ({ at, stretch, index })));
  if (state.tool === "stalk") return vertices;
  const middles = vertices.filter(({ index }) => index > 0).map(({ at, stretch, index }) => {
    const before = object.lines[stretch][index - 1];
    return { at: at.map((value, axis) => (value + before[axis]) / 2), stretch, index, isNew: true };
  });
  return [...vertices, ...middles];
}

// The smallest object under a point. `boxes` says when they count: "first", "last" or "never".
export function objectAt(point, boxes) {
  if (!$("show-objects").checked) return null;
  const [x, y] = centred(point);
  const probe = Object.assign($("stage").createSVGPoint(), { x, y });
  const found = state.labels.objects.filter((object) =>
    (boxes !== "never" || !object.is_box) && $(`object-${object.id}`)?.lastChild.isPointInFill(probe));
  const rank = (object) => Number(object.is_box === (boxes === "last"));
  return found.sort((one, other) => rank(one) - rank(other) || boxArea(one) - boxArea(other))[0]?.id ?? null;
}

export function highlight(id) {
  for (const group of $("masks").children) group.classList.toggle("hovered", group.id === `object-${id}`);
}

function objectGroup(object) {
  const group = $("outlined").content.querySelector("g").cloneNode(true);
  group.id = `object-${object.id}`;
  group.style.setProperty("--colour", colourOf(object.label));
  for (const path of group.children) path.setAttribute("d", object.outline);
  const kinds = { box: object.is_box, proposed: object.is_proposed, ignored: object.is_ignored };
  for (const [name, isSet] of Object.entries(kinds)) group.classList.toggle(name, isSet);
  return group;
}

function linkLine(peduncle) {
  const truss = objectWithId(peduncle.truss);
  const [x, y] = peduncle.lines?.at(-1)?.at(-1) ?? boxMiddle(peduncle);
  return `M${x} ${y} ${boxMiddle(truss).join(" ")}${dot(boxMiddle(truss))}`;
}

export function drawOverlay() {
  const { objects } = state.labels;
  if (drawn !== objects) {
    drawn = objects;
    $("masks").replaceChildren(...objects.map(objectGroup));
    setPath("junctions", objects.filter((object) => object.junction).map((object) => dot(object.junction)));
    setPath("links", objects.filter((object) => object.truss !== null).map(linkLine));
  }
  for (const group of $("masks").children) group.classList.toggle("selected", group.id === `object-${state.selected}`);

  const object = selectedObject();
  const [x1, y1, x2, y2] = object?.box ?? [];
  const margin = Math.max(...(state.labels.size ?? [0])) / 100;
  setPath("frame", object?.is_proposed ? rectangle([x1 - margin, y1 - margin], [x2 + margin, y2 + margin]) : "");
  const all = handles();
  const vertices = [...all.filter(({ isNew }) => !isNew).map(({ at }) => at), state.anchor].filter(Boolean);
  setPath("vertices", vertices.map(dot));
  setPath("middles", all.filter(({ isNew }) => isNew).map(({ at }) => dot(at)));
  if (!state.pending) setPath("draft", "");
  setPath("preview", "");
}
