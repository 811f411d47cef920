"""Time the commands from `train` to `predict`, as a user waits for them, with their start-up.

python benchmarks/commands.py CONFIG=DATA ...

Each model trains for two steps, so that `train` shows its start and its end. `predict` takes one photo of
`val`, and then that photo at 12 megapixels.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2

from mmagri.data import load_data

COLUMNS = ("train", "export", "predict, checkpoint", "predict, bundle", "predict, bundle, 12 MP")


def seconds(*arguments) -> str:
    began = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "mmagri", *map(str, arguments)], stdout=sys.stderr)
    return f"{time.perf_counter() - began:.1f}" if done.returncode == 0 else "refused"


def time_commands(config: str, data: Path, folder: Path) -> list[str]:
    photo = load_data(data, splits=["val"]).splits["val"][0]
    large, run, bundle = folder / "large.jpg", folder / "run", folder / "bundle"
    cv2.imwrite(str(large), cv2.resize(photo.read(), (4000, 3000)))
    return [
        seconds("train", config, "--data", data, "--work-dir", run, "--cfg-options", "train_cfg.max_iters=2"),
        seconds("export", run / "best.pth", "--out", bundle),
        seconds("predict", run / "best.pth", photo.path, "--out", folder / "first"),
        seconds("predict", bundle, photo.path, "--out", folder / "second"),
        seconds("predict", bundle, large, "--out", folder / "third"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pairs", nargs="+", metavar="CONFIG=DATA")
    pairs = [pair.split("=", 1) for pair in parser.parse_args().pairs]
    print(f"| seconds | {' | '.join(COLUMNS)} |\n" + "|---" * (1 + len(COLUMNS)) + "|")
    for config, data in pairs:
        with tempfile.TemporaryDirectory() as folder:
            cells = time_commands(config, Path(data), Path(folder))
        print(f"| {Path(config).stem} on {Path(data).name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
