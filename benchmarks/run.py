"""The speed table: `python benchmarks/run.py DATA [GROUP...]`, on an otherwise idle machine.

DATA holds the data folders gqa-color, coco-vqa and visual7w. Each row times its baseline beside it.
"""

import logging
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import encoding
import pretrained
import server
import startup
import structure
import training

import lookwhere


def main(data: Path, wanted: list[str]) -> None:
    colour, coco = data / "gqa-color", data / "coco-vqa"
    logging.getLogger("lookwhere").setLevel(logging.ERROR)
    with TemporaryDirectory() as scratch:
        focus = Path(scratch)
        lookwhere.train(colour, focus, backbone="focus")
        groups = {
            "mcan": lambda: [*training.mcan(colour, thorough=True), *training.mcan(coco)],
            "guides": lambda: training.guides(colour),
            "backbones": lambda: training.backbones(colour),
            "triplet": lambda: training.triplet(data / "visual7w"),
            "structure": lambda: structure.rows(coco),
            "encoding": lambda: encoding.rows(focus, colour),
            "pretrained": lambda: pretrained.rows(colour),
            "explaining": lambda: [
                (f"{work}, {name}", *rest)
                for name, model in (("focus", focus), ("pretrained model", None))
                for work, *rest in server.rows(model, colour)
            ],
            "startup": lambda: startup.rows(focus),
        }
        print("| Work | Baseline | Its seconds | Ours | Ratio |\n|---|---|---|---|---|")
        for name in wanted or groups:
            for work, baseline, theirs, ours in groups[name]():
                times = f"{theirs:.3g} | {ours:.3g} | {theirs / ours:.2f}×"
                print(f"| {work} | {baseline} | {times} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
