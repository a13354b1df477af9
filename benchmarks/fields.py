"""Drawn data of two fields that the pretrained model knows little of, with no boxes.

python benchmarks/fields.py FOLDER    # writes FOLDER/plates and FOLDER/traces
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from lookwhere.data.writing import write_table

PHOTOS, SIDE = 250, 320


def plate(random):
    """A brushed metal plate with bolt holes and perhaps a defect, which sets its grade."""
    grain = random.normal(0, 9, (SIDE, 1, 1)) + random.normal(0, 5, (SIDE, SIDE, 1))
    tone = random.uniform(120, 190) + random.normal(0, 6, 3)
    image = Image.fromarray((grain + tone).clip(0, 255).astype(np.uint8))
    draw, holes = ImageDraw.Draw(image), random.integers(1, 5)
    for corner in random.permutation(4)[:holes]:
        draw.circle([35 + 250 * side for side in divmod(corner, 2)], 13, "#222")
    defect, centre = (
        random.choice(["none", "scratch", "pitting", "crack"]),
        random.uniform(90, 230, 2),
    )
    if defect == "scratch":
        reach = random.normal(0, 1, 2)
        reach *= random.uniform(25, 70) / np.hypot(*reach)
        draw.line([*(centre - reach), *(centre + reach)], "#eee", 2)
    elif defect == "pitting":
        for spot in random.normal(centre, 14, (random.integers(6, 20), 2)):
            draw.circle(spot.tolist(), random.uniform(1, 3), "#543")
    elif defect == "crack":
        path = centre + random.normal(random.normal(0, 3, 2), 6, (12, 2)).cumsum(0)
        draw.line(path.ravel().tolist(), "#222", 2)
    grade = {"none": "A", "scratch": "B", "pitting": "C", "crack": "D"}[defect]
    return image, {
        "Which defect does the plate have?": defect,
        "What grade is this part?": f"grade {grade}",
        "Must the plate be scrapped?": "yes" if grade in "CD" else "no",
        "How many holes are there?": holes,
    }


def trace(random):
    """An oscilloscope's screen."""
    time = np.linspace(0, random.uniform(2.5, 7), 600) + random.random()
    waves = {"sine": np.sin(2 * np.pi * time), "sawtooth": 2 * (time % 1) - 1}
    waves |= {"square": np.sign(waves["sine"]), "triangle": 2 * abs(waves["sawtooth"]) - 1}
    shape, (noisy, damped) = random.choice(list(waves)), random.random(2) < 0.5
    level = waves[shape] * np.exp(-np.linspace(0, 2 * damped, 600)) * random.uniform(50, 120)
    level += random.normal(0, 6 * noisy, 600)
    image = Image.new("RGB", (SIDE, SIDE), "#101814")
    draw = ImageDraw.Draw(image)
    for line in range(0, SIDE, 40):
        draw.line([line, 0, line, SIDE], "#354")
        draw.line([0, line, SIDE, line], "#354")
    points = np.stack([np.linspace(0, SIDE, 600), SIDE / 2 - level], 1)
    draw.line(points.ravel().tolist(), random.choice(["yellow", "cyan", "lime"]), 2)
    return image, {
        "What waveform is shown?": shape,
        "Is the signal noisy?": "yes" if noisy else "no",
        "Is the signal damped?": "yes" if damped else "no",
    }


def write(folder: Path, draw) -> None:
    (folder / "images").mkdir(parents=True)
    rows = []
    for number in range(PHOTOS):
        image, answers = draw(np.random.default_rng(number))
        image.save(folder / "images" / f"{number}.jpg")
        rows += [
            {"image": f"{number}.jpg", "question": text, "answer": str(answer), "type": text}
            for text, answer in answers.items()
        ]
    write_table(folder / "questions.csv", rows)


if __name__ == "__main__":
    write(Path(sys.argv[1], "plates"), plate)
    write(Path(sys.argv[1], "traces"), trace)
