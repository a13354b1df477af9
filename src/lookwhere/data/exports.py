"""Boxes as labelling tools export them: COCO JSON, Pascal VOC XML and YOLO text."""

import re
from collections.abc import Callable
from pathlib import Path
from xml.etree.ElementTree import Element

from lookwhere.core.errors import LookwhereError
from lookwhere.core.limits import MAX_NESTING
from lookwhere.data import jsonfiles
from lookwhere.data.boxes import Boxes, Marks, from_corners, stated_size
from lookwhere.data.problems import reading

CLASS_FILES = ("classes.txt", "obj.names", "data.yaml", "dataset.yaml")


def is_coco(path: Path) -> bool:
    """Its keys come in any order, but a file has some of them near either end."""
    return path.suffix.lower() == ".json" and any(
        key in ends(path) for key in (b'"category_id"', b'"categories"')
    )


def is_voc(path: Path) -> bool:
    return path.suffix.lower() == ".xml" and b"</annotation>" in ends(path)


def is_yolo(path: Path) -> bool:
    return path.suffix.lower() == ".txt" and bool(re.match(rb"\W*\d+\s+[\d.-]", ends(path)))


def ends(path: Path, size: int = 2**16) -> bytes:
    """A file's start and its end: enough to tell what it is, however big."""
    with reading(path, "a file"), path.open("rb") as file:
        start = file.read(size)
        file.seek(max(len(start), path.stat().st_size - size))
        return start + file.read(size)


def add_coco(path: Path, boxes: Boxes, photo_of: Callable[[dict], str]) -> None:
    """`photo_of` names the photo that one of the file's `images` stands for."""
    with reading(path, "COCO JSON"):
        names = {str(kind["id"]): kind["name"] for kind in jsonfiles.items(path, "categories")}
        marks = {}
        for image in jsonfiles.items(path, "images"):
            marks[str(image["id"])] = photo = boxes[photo_of(image)]
            photo.frame = stated_size(image.get("width"), image.get("height"))
        if not marks:
            raise KeyError("images")
        for thing in jsonfiles.items(path, "annotations"):
            marks[str(thing["image_id"])].add(names[str(thing["category_id"])], thing["bbox"])


def read_voc(path: Path) -> tuple[str, Marks]:
    """The name of the photo's file, if it is stated, and its boxes."""
    marks = Marks()
    with reading(path, "Pascal VOC XML"):
        root = _xml(path)
        marks.frame = stated_size(root.findtext("size/width"), root.findtext("size/height"))
        for thing in root.iterfind("object"):
            corners = (thing.findtext(f"bndbox/{tag}") for tag in ("xmin", "ymin", "xmax", "ymax"))
            box = from_corners(*(float(corner or "nan") for corner in corners))
            marks.add(thing.findtext("name", ""), box)
    return root.findtext("filename", "").strip(), marks


def _xml(path: Path) -> Element:
    from defusedxml.ElementTree import iterparse

    depth = 0
    with path.open("rb") as file:
        for event, element in iterparse(file, ("start", "end")):
            depth += 1 if event == "start" else -1
            if depth > MAX_NESTING:
                raise ValueError(f"it is nested over {MAX_NESTING} levels deep")
            root = element  # the last to end
    return root


def yolo_classes(folder: Path) -> dict[int, str]:
    """The names of the classes, from the nearest list at or above a folder of label files."""
    for path in (place / name for place in (folder, *folder.parents[:2]) for name in CLASS_FILES):
        if path.is_file():
            with reading(path, "a list of classes"):
                text = path.read_text(encoding="utf-8-sig")
                if path.suffix != ".yaml":
                    return dict(enumerate(text.splitlines()))
                import yaml

                names = yaml.load(text, yaml.BaseLoader)["names"]  # all text: a class may be "no"
                pairs = names.items() if isinstance(names, dict) else enumerate(names)
                return {int(number): name.strip() for number, name in pairs}
    raise LookwhereError(
        f"YOLO files number their classes, and {folder} has no list of names. "
        "Put a classes.txt there, with one name a line."
    )


def read_yolo(path: Path, classes: dict[int, str]) -> Marks:
    marks = Marks(frame=(1, 1))
    with reading(path, "YOLO text"):
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            kind, *values = line.split()
            marks.add(classes[int(kind)], _yolo_box([float(value) for value in values]))
        except (ValueError, KeyError):
            raise LookwhereError(
                f"{path}, line {number}: write a class from 0 to {len(classes) - 1}, then the "
                "centre's x and y, the width and the height, as fractions of the photo."
            ) from None
    return marks


def _yolo_box(values: list[float]) -> tuple[float, ...]:
    if max(values) > 1.5:
        raise ValueError("these are pixels")
    if len(values) > 5:  # an outline
        xs, ys = values[::2], values[1::2]
        return from_corners(min(xs), min(ys), max(xs), max(ys))
    x, y, width, height = values[:4]  # a fifth is a detector's confidence
    return x - width / 2, y - height / 2, width, height
