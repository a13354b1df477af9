"""From how many questions does direct supervision learn which region a keyword means?

Scenes are drawn as features, with no pixels: each region is the sum of a vector for its name, one
for its colour, and noise. A question asks for one region's colour, so it can be answered only by
finding that region. Run `python benchmarks/supervision.py --out tables`. With `--data FOLDER`, the
same rows run on real photos.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from lookwhere.core.cache import digest
from lookwhere.core.records import Dataset, Photo, Question, Regions
from lookwhere.data.read import read
from lookwhere.methods.recipes import resolve
from lookwhere.studies.cells import Cell
from lookwhere.studies.folds import Fold
from lookwhere.studies.grids import MASKING, OUR_MASK, Row, guided, settings_of

NAMES = """apple ball bench bird boat book bottle bus chair clock cup dog door fence flag guitar hat
horse kite lamp phone pillow plate rug shoe sign tent towel tree umbrella""".split()  # noqa: SIM905
COLOURS = ("black", "blue", "brown", "green", "orange", "red", "white", "yellow")
REGIONS, FEATURES, NOISE = 12, 64, 1.0
HELD_OUT = {"val": 300, "test": 1000}
SIZES = (500, 2000, 8000)
SETTINGS = {
    "model": {"width": 64, "layers": 1, "heads": 4, "feature_dropout": 0},
    "training": {"batch_size": 32, "learning_rate": 2e-3, "epochs": 4},
}
DRAWN = {"data": {"features": "drawn"}}
PHOTOS = {"vision": {"encoder": "resnet18.a1_in1k", "regions": "given"}}
ROWS = [
    guided("Baseline", "direct", beta=0),  # unguided, with its attention recorded
    guided("+ Direct, β = 5", "direct", beta=5),
    guided("+ Direct, β = 100", "direct", beta=100),
    guided("+ Direct, β = 10⁵", "direct", beta=1e5),
    MASKING,
    OUR_MASK,
]


def scenes(size: int) -> Dataset:
    """One question a scene. Every size has the same held-out scenes."""
    random = np.random.default_rng(0)
    shapes, paints = (random.normal(size=(len(kinds), FEATURES)) for kinds in (NAMES, COLOURS))
    splits = [split for split, count in (HELD_OUT | {"train": size}).items() for _ in range(count)]
    photos, questions = {}, []
    for number, split in enumerate(splits):
        things = random.choice(len(NAMES), REGIONS, replace=False)
        colours = random.integers(len(COLOURS), size=REGIONS)
        rows = shapes[things] + paints[colours] + random.normal(0, NOISE, (REGIONS, FEATURES))
        features = np.vstack([rows.mean(0), rows]).astype(np.float16)
        boxes = random.uniform(10, 50, (REGIONS, 4)).astype(np.float32)
        name, regions = str(number), Regions(tuple(NAMES[thing] for thing in things), boxes)
        photos[name] = Photo(name, None, 100, 100, digest(features), regions, features)
        asked = random.integers(REGIONS)
        text = f"What color is the {regions.names[asked]}?"
        questions.append(Question(name, name, text, COLOURS[colours[asked]], split=split))
    return Dataset(Path("drawn scenes"), "drawn", photos, questions)


def cell(row: Row, fold: Fold, seed: int, out: Path) -> Cell:
    features = DRAWN if fold.dataset.layout == "drawn" else PHOTOS
    settings = resolve(SETTINGS, features, settings_of(row, "mcan", "all"), {"seed": seed})
    return Cell(f"{len(fold.dataset.split('train'))}, {row.label}", settings, fold, "", out)


def summary(cells: list[Cell]) -> str:
    """Accuracy on test, and in brackets `region_found` in the last epoch, both in percent."""
    accuracies = [100 * np.mean(run.credits()) for run in cells]
    text = f"{np.mean(accuracies):.1f}"
    text += f" ± {np.std(accuracies, ddof=1):.1f}" if len(cells) > 1 else ""
    last_epochs = [json.loads(run.path.read_bytes())["history"][-1] for run in cells]
    found = [epoch["region_found"] for epoch in last_epochs if "region_found" in epoch]
    return f"{text} ({100 * np.mean(found):.0f})" if found else text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    print("| Questions |", " | ".join(row.label for row in ROWS), "|")
    print("|--:" * (len(ROWS) + 1) + "|")
    for dataset in [read(options.data)] if options.data else map(scenes, options.sizes):
        fold, size, summaries = Fold(dataset), len(dataset.split("train")), []
        for row in ROWS:
            cells = [cell(row, fold, seed, options.out) for seed in range(options.seeds)]
            for run in cells:
                run.run(wait=True)
            summaries.append(summary(cells))
        print(f"| {size:,} |", " | ".join(summaries), "|", flush=True)


if __name__ == "__main__":
    main()
