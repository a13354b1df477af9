"""Small data folders, written afresh by each test."""

import json
import zlib

import numpy as np
from PIL import Image

QUESTIONS = """\
id,image,question,answer,split
1,a.png,What color is the cup?,red,train
2,b.png,"What is on the table, left?",NA,test
"""
REGIONS = """\
image,name,x,y,width,height
a.png,cup,10.5,4,8,12
b.png,table,20,10,16,8
"""


def picture(path, size=(40, 30), **options):
    """Noise that differs with the file's name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(zlib.crc32(path.name.encode()))
    Image.fromarray(random.integers(0, 256, (*size[::-1], 3), np.uint8)).save(path, **options)
    return path


def write(folder, files, photos=()):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    for name in photos:
        picture(folder / name)
    return folder


def own(folder, questions=QUESTIONS, regions=REGIONS, photos=("a.png", "b.png")):
    files = {"questions.csv": questions, "regions.csv": regions}
    files = {name: text for name, text in files.items() if text is not None}
    return write(folder, files, [f"images/{name}" for name in photos])


def regions_of(photo):
    boxes = photo.regions.boxes.astype(float).round(3).tolist()
    return list(zip(photo.regions.names, boxes, strict=True))


def reported(data, words):
    """The one problem whose kind has these words."""
    (problem,) = (problem for problem in data.problems if words in problem.kind)
    return problem


def voc(file, size, *things):
    tags = ("xmin", "ymin", "xmax", "ymax")
    parts = [f"<filename>{file}</filename>"]
    if size:
        parts.append("<size><width>{}</width><height>{}</height></size>".format(*size))
    for name, *corners in things:
        box = "".join(f"<{tag}>{at}</{tag}>" for tag, at in zip(tags, corners, strict=True))
        parts.append(f"<object><name>{name}</name><bndbox>{box}</bndbox></object>")
    return f"<annotation>{''.join(parts)}</annotation>"


def coco(file, size, name, box, number=1):
    return {
        "images": [{"id": number, "file_name": file, "width": size[0], "height": size[1]}],
        "annotations": [{"image_id": number, "category_id": 3, "bbox": box}],
        "categories": [{"id": 3, "name": name}],
    }
