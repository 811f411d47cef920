// The photo on the screen: zooming, panning and drags. Points are in the photo's pixels, from its corner.
import { $ } from "./state.js";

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

// Pans to a box that is out of sight.
export function reveal([x1, y1, x2, y2]) {
  const [left, top, width, height] = box;
  if (x2 > left && y2 > top && x1 < left + width && y1 < top + height) return;
  look([(x1 + x2 - width) / 2, (y1 + y2 - height) / 2, width, height]);
}

function pointOf(event) {
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(stage.getScreenCTM().inverse());
  return [x, y];
}

export const isInside = ([x, y]) => x >= 0 && y >= 0 && x < size[0] && y < size[1];
export const zoom = () => stage.getScreenCTM().a;

// `onPress` may add to the drag, and set its `mayPan`. `onWheel` returns true if the wheel is not to zoom.
// `onMove` gets null for a pointer that has left, and for no drag.
export function listen({ onPress, onMove, onRelease, onWheel }) {
  stage.addEventListener("contextmenu", (event) => event.preventDefault());
  stage.addEventListener("wheel", (event) => {
    event.preventDefault();
    const turn = event.deltaY * (event.deltaMode ? 30 : 1);
    const [x, y] = pointOf(event);
    // A pinch on a touchpad arrives as the wheel with Ctrl.
    if (!event.ctrlKey && !event.metaKey && !isSpaceDown && onWheel([x, y], turn)) return;
    const wanted = box[2] * 1.002 ** turn;
    if (wanted >= size[0]) return fit();
    const scale = Math.max(wanted, 16) / box[2];
    look([x + (box[0] - x) * scale, y + (box[1] - y) * scale, box[2] * scale, box[3] * scale]);
  });

  stage.addEventListener("pointerdown", (event) => {
    document.activeElement.blur();
    drag = {
      points: [pointOf(event)],
      isClick: true,
      isPan: event.button === 1 || isSpaceDown,
      isRemoving: event.button === 2 || event.altKey,
      join: event.shiftKey,
    };
    stage.setPointerCapture(event.pointerId);
    if (!drag.isPan) onPress(drag);
  });

  stage.addEventListener("pointermove", (event) => {
    const point = pointOf(event);
    if (drag) {
      const [dx, dy] = point.map((value, axis) => value - drag.points[0][axis]);
      drag.isClick &&= Math.hypot(dx, dy) * zoom() < CLICK_PX;
      if (drag.isPan || (drag.mayPan && !drag.isClick)) {
        drag.isPan = true;
        return look([box[0] - dx, box[1] - dy, box[2], box[3]]);
      }
      if (!drag.isClick) drag.points.push(point);
    }
    onMove(point, drag, event.shiftKey);
  });

  for (const ending of ["pointerup", "pointercancel"]) {
    stage.addEventListener(ending, () => {
      if (ending === "pointerup" && drag && !drag.isPan) onRelease(drag);
      else onMove(null, null);
      drag = null;
    });
  }
  stage.addEventListener("pointerleave", () => onMove(null, null));

  for (const kind of ["keydown", "keyup", "blur"]) {
    addEventListener(kind, (event) => {
      if (event.key === " " || kind === "blur") isSpaceDown = kind === "keydown";
    });
  }
}
