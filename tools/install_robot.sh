#!/usr/bin/env bash
# Install mmagri for bundles, without torch, into the environment of $PYTHON (by default python3).
# ROS and JetPack are built against the system's NumPy and OpenCV, so those that are there stay.
set -euo pipefail
python=${PYTHON:-python3}
checkout=$(cd "$(dirname "$0")/.." && pwd)
has() { "$python" -c "import importlib.util, sys; sys.exit(not importlib.util.find_spec('$1'))"; }

requirements=$(grep -v '^#' "$checkout/requirements-robot.txt")
if has cv2 && ! "$python" -c "import cv2" 2>/dev/null; then
  # An earlier install, such as onnxruntime-gpu's, has put NumPy 2 over the one that OpenCV was built for.
  requirements+=$'\n'"numpy<2"
elif has numpy; then
  # Without the pin, pip would upgrade NumPy to suit the newest release of another package.
  requirements+=$'\n'$("$python" -c "import numpy; print('numpy==' + numpy.__version__)")
fi
# pip does not know Debian's python3-opencv or onnxruntime-gpu by these names, and would install over them.
if has cv2; then requirements=$(grep -v '^opencv' <<<"$requirements"); fi
if has onnxruntime; then requirements=$(grep -v '^onnxruntime' <<<"$requirements"); fi

readarray -t packages <<<"$requirements"
"$python" -m pip install "${packages[@]}"
"$python" -m pip install --no-deps "$checkout"
"$python" -c "import cv2, onnxruntime" || { echo "OpenCV or ONNX Runtime is broken: see above." >&2; exit 1; }
