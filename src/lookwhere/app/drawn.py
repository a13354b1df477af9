"""Drawn scenes of named, coloured things, as a data folder."""

from pathlib import Path
from random import Random

from PIL import Image, ImageDraw

from lookwhere.data.writing import write_table

SIDE, CELLS = 224, 3
COLOURS = {
    "red": "#d7261e",
    "green": "#2e9e44",
    "blue": "#1f5fd6",
    "yellow": "#f5d315",
    "purple": "#8a36b8",
    "orange": "#f5821f",
}
# Each outline's corners, on a square of side 9.
THINGS = {
    "house": "09 04 40 50 94 99",
    "tree": "39 37 07 40 50 97 67 69",
    "boat": "06 46 40 85 55 56 96 79 29",
    "kite": "40 50 93 59 49 03",
    "flag": "09 00 90 73 95 15 19",
    "cup": "01 71 73 93 96 76 69 19",
    "hat": "09 07 27 31 61 77 97 99",
    "car": "08 05 24 31 71 84 95 98",
    "fish": "02 24 51 95 58 26 08",
    "crown": "09 01 24 40 50 74 91 99",
}
SHOWN, ASKED = 7, 4  # things in a photo, and questions about it
PHRASINGS = ("What color is the {}?", "What is the colour of the {}?", "Which color is that {}?")


def draw_data(folder: Path, photos: int, choices: bool = False) -> Path:
    """Write `photos` scenes, with their boxes and questions. They are the same every time."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    regions, questions, cell = [], [], SIDE // CELLS
    for number in range(photos):
        random, name = Random(number), f"{number}.png"
        image = Image.new("RGB", (SIDE, SIDE), "#f4f1ea")
        things = random.sample(list(THINGS), SHOWN)
        colours = random.choices(list(COLOURS), k=SHOWN)
        places = random.sample(range(CELLS**2), SHOWN)
        for thing, colour, place in zip(things, colours, places, strict=True):
            size = random.randint(cell // 2, cell - 8)
            x, y = (cell * at + random.randint(2, cell - size - 2) for at in divmod(place, CELLS))
            corners = [
                (int(across), int(down)) for across, down in map(list, THINGS[thing].split())
            ]
            outline = [(x + size * across / 9, y + size * down / 9) for across, down in corners]
            ImageDraw.Draw(image).polygon(outline, COLOURS[colour], "#333")
            box = {"x": x, "y": y, "width": size, "height": size}
            regions.append({"image": name, "name": thing, **box})
        image.save(folder / "images" / name)

        split = ("train", "train", "train", "val", "test")[number % 5]
        for thing, colour in zip(things[:ASKED], colours, strict=False):
            text = random.choice(PHRASINGS).format(thing)
            row = {"image": name, "question": text, "answer": colour, "split": split}
            if choices:
                wrong = random.sample([c for c in COLOURS if c != colour], random.randint(1, 3))
                row["choices"] = "|".join(sorted([colour, *wrong]))
            questions.append(row)
    write_table(folder / "regions.csv", regions)
    write_table(folder / "questions.csv", questions)
    return folder
