// The photo on the screen: zooming, panning and strokes. Points are in the photo's pixels.
import { $ } from "./panels.js";

const CLICK_PX = 4;
const stage = $("stage");
let size = [1, 1];
let box = [0, 0, 1, 1];
let drag = null;
let isSpaceDown = false;

function look(next) {
  box = next;
  stage.setAttribute("viewBox", box.join(" "));
}

export function fit() {
  look([0, 0, ...size]);
}

export function setSize(width, height) {
  size = [width, height];
  for (const image of stage.querySelectorAll("image")) {
    image.setAttribute("width", width);
    image.setAttribute("height", height);
  }
  fit();
}

function pointOf(event) {
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(stage.getScreenCTM().inverse());
  return [x, y];
}

const isInside = ([x, y]) => x >= 0 && y >= 0 && x < size[0] && y < size[1];
const zoom = () => stage.getScreenCTM().a;
const objectAt = (event) => (event.target.dataset.id === undefined ? null : Number(event.target.dataset.id));

// `radius()` is the brush's, or 0. `onHover` gets a point that is on no object, or null.
export function listen({ radius, onStroke, onHover }) {
  stage.addEventListener("contextmenu", (event) => event.preventDefault());
  stage.addEventListener("wheel", (event) => {
    event.preventDefault();
    const wanted = box[2] * 1.002 ** (event.deltaY * (event.deltaMode ? 30 : 1));
    if (wanted >= size[0]) return fit();
    const scale = Math.max(wanted, 16) / box[2];
    const [x, y] = pointOf(event);
    look([x + (box[0] - x) * scale, y + (box[1] - y) * scale, box[2] * scale, box[3] * scale]);
  });

  stage.addEventListener("pointerdown", (event) => {
    document.activeElement.blur();
    drag = {
      points: [pointOf(event)],
      object: objectAt(event),
      isClick: true,
      isPan: event.button === 1 || isSpaceDown,
      isRemoving: event.button === 2 || event.altKey,
      join: event.shiftKey,
    };
    stage.setPointerCapture(event.pointerId);
    $("trail").classList.toggle("removing", drag.isRemoving);
    $("trail").setAttribute("stroke-width", 2 * radius() || 3 / zoom());
  });

  stage.addEventListener("pointermove", (event) => {
    const point = pointOf(event);
    for (const [name, value] of Object.entries({ cx: point[0], cy: point[1], r: radius() })) {
      $("nib").setAttribute(name, value);
    }
    if (!drag) return onHover(isInside(point) && objectAt(event) === null ? point : null);
    const [dx, dy] = point.map((value, axis) => value - drag.points[0][axis]);
    if (drag.isPan) return look([box[0] - dx, box[1] - dy, box[2], box[3]]);
    drag.isClick &&= Math.hypot(dx, dy) * zoom() < CLICK_PX;
    if (!drag.isClick) drag.points.push(point);
    $("trail").setAttribute("points", drag.points.join(" "));
  });

  for (const ending of ["pointerup", "pointercancel"]) {
    stage.addEventListener(ending, () => {
      if (ending === "pointerup" && drag && !drag.isPan && drag.points.some(isInside)) onStroke(drag);
      drag = null;
      $("trail").removeAttribute("points");
    });
  }
  stage.addEventListener("pointerleave", () => {
    $("nib").setAttribute("r", 0);
    onHover(null);
  });

  for (const kind of ["keydown", "keyup"]) {
    addEventListener(kind, (event) => {
      if (event.key === " ") isSpaceDown = kind === "keydown";
    });
  }
}
