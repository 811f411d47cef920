"""Peak memory of `mmagri train pruning` on synthetic 640x480 scenes, and on ten times as many.

python benchmarks/training_memory.py [--images 40]

Both runs take the steps of one pass over the larger set, so that every photo is loaded. Runs on Linux.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path


def peak_mb(*arguments: object) -> float:
    process = subprocess.Popen([sys.executable, "-m", "mmagri", *map(str, arguments)], stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"mmagri {arguments[0]} failed")
    return usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=40)
    images = parser.parse_args().images
    print("| training photos | their labels, MB | peak memory, MB |\n|---|---|---|")
    for count in (images, 10 * images):
        with tempfile.TemporaryDirectory() as folder:
            data = Path(folder, "data")
            peak_mb("synth", "pruning", "--out", data, "--train", count, "--val", 4, "--test", 1)
            steps = ("--cfg-options", f"train_cfg.max_iters={10 * images // 4}", "train_cfg.validations=1")
            peak = peak_mb("train", "pruning", "--data", data, "--work-dir", Path(folder, "run"), *steps)
            labels_mb = (data / "train" / "annotations.json").stat().st_size / 2**20
            print(f"| {count} | {labels_mb:.1f} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    main()
