"""A user's own boxes: a regions table, or a labelling tool's export."""

import io
from collections.abc import Callable, Mapping
from itertools import islice
from pathlib import Path

from lookwhere.core.console import log
from lookwhere.core.errors import LookwhereError, did_you_mean
from lookwhere.core.records import Photo, Regions
from lookwhere.data import exports
from lookwhere.data.boxes import Boxes, Marks, from_corners
from lookwhere.data.finder import Finder, files_in, stem
from lookwhere.data.problems import Fault, Problems
from lookwhere.data.tables import Table, table_named
from lookwhere.data.writing import write_delimited

SIZES = ("x", "y", "width", "height")
CORNERS = ("xmin", "ymin", "xmax", "ymax")
COLUMNS = ("name", *SIZES, *CORNERS)

BAD_BOX = Fault(
    "Rows of boxes that cannot be used",
    "They are left out. Give each a photo, a name and four plain numbers.",
)
STRAY = Fault("Boxes of photos that are not there", "They are left out. Check the photos' names.")


class RegionFile:
    """A table of boxes, or a COCO, Pascal VOC or YOLO file, read once for any number of photos."""

    def __init__(self, path: Path) -> None:
        self.path, self.problems, self.boxes = path, Problems(), Boxes(path.name)
        match path.suffix.lower():
            case ".json":
                exports.add_coco(path, self.boxes, lambda image: str(image["file_name"]))
            case ".xml":
                self.boxes[""] = exports.read_voc(path)[1]
            case ".txt":
                self.boxes[""] = exports.read_yolo(
                    path, exports.yolo_classes(path.absolute().parent)
                )
            case _:
                _add_table(Table(path, ("image", *COLUMNS), self.problems), self.boxes, str)
        self.find = Finder(list(self.boxes))

    def of(self, photo: Photo) -> Regions:
        # The file's own faults are told with the first photo.
        problems, self.problems, chosen = self.problems, Problems(), Boxes(self.path.name)
        marks = chosen[photo.name] = self._marks_of(photo)
        regions = chosen.fit({photo.name: (photo.width, photo.height)}, problems).get(photo.name)
        if not regions and (marks.names or problems.found()):
            raise problems.refusal(f"{self.path} has no usable box for {photo.name}.")
        for problem in problems.found():
            log.warning("%s", problem)
        return regions or Regions()

    def _marks_of(self, photo: Photo) -> Marks:
        boxes, on_disk = self.boxes, isinstance(photo.source, Path)
        if not any(boxes):
            return boxes[""]
        whole_path = str(photo.source.absolute()) if isinstance(photo.source, Path) else photo.name
        for reference in (whole_path, photo.name, stem(photo.name)):
            if self.find(reference) in boxes:
                return boxes[self.find(reference)]
        if len(boxes) == 1 and not on_disk:  # pixels have no name to go by
            return next(iter(boxes.values()))
        raise LookwhereError(
            f"{self.path} has no boxes for a photo named {photo.name!r}."
            f"{did_you_mean(photo.name, islice(boxes, 1000))} "
            "Correct the name, or leave out the image column."
        )


def read_regions(path: Path, photo: Photo) -> Regions:
    return RegionFile(path).of(photo)


def regions_csv(photo: Photo) -> str:
    """The photo's regions as a regions.csv."""
    rows = [
        {"image": photo.name, "name": name}
        | {column: round(value, 2) for column, value in zip(SIZES, box, strict=True)}
        for name, box in zip(photo.regions.names, photo.regions.boxes.tolist(), strict=True)
    ]
    text = io.StringIO()
    write_delimited(text, rows or [dict.fromkeys(("image", "name", *SIZES))])
    return text.getvalue()


def beside(folder: Path, find: Finder, columns: Mapping[str, str], problems: Problems) -> Boxes:
    """The boxes in a data folder: the first there of a table, COCO, Pascal VOC and YOLO files."""
    if path := table_named(folder, "regions"):
        table = Table(path, ("image", *COLUMNS), problems, columns)
        table.require("image")
        boxes = Boxes(path.name)
        _add_table(table, boxes, find)
    else:
        boxes = _exported(folder, find)
    if find.names:
        for photo in sorted(boxes.keys() - set(find.names)):
            if count := len(boxes[photo].names):
                problems.add(STRAY, f"{boxes.source}: {photo!r}", count)
    return boxes


def _add_table(table: Table, boxes: Boxes, find: Callable[[str], str]) -> None:
    has_corners = table.headings.keys() >= set(CORNERS)
    columns = CORNERS if has_corners else SIZES
    table.require("name", *columns)
    named = "image" in table.headings
    for number, row in table:
        try:
            box = [table.number(row[column]) for column in columns]
            name, photo = row["name"], find(row["image"]) if named else ""
        except (KeyError, ValueError) as error:
            cause = f"no {error}" if isinstance(error, KeyError) else error
            table.problems.add(BAD_BOX, f"{table.path.name}, row {number}: {cause}")
        else:
            boxes[photo].add(name, from_corners(*box) if has_corners else box)


def _exported(folder: Path, find: Finder) -> Boxes:
    files = files_in(folder, (".json", ".xml", ".txt"))

    def photo_of(label_file: str) -> str:
        """labels/a/b.txt is about a/b.jpg, or else the only b.jpg."""
        parts = label_file.rsplit(".", 1)[0].split("/")
        endings = ("/".join(parts[start:]) for start in range(len(parts)))
        return next((find(end) for end in endings if len(find.candidates(end)) == 1), "")

    if coco := [name for name in files if exports.is_coco(folder / name)]:
        boxes = Boxes(", ".join(coco))
        for name in coco:
            exports.add_coco(folder / name, boxes, lambda image: find(str(image["file_name"])))
    elif voc := [name for name in files if exports.is_voc(folder / name)]:
        boxes = Boxes("Pascal VOC files")
        for name in voc:
            stated, marks = exports.read_voc(folder / name)
            boxes[photo_of(name) or find(stated or name)] = marks
    else:
        boxes = Boxes("YOLO files")
        yolo = [name for name in files if exports.is_yolo(folder / name) and photo_of(name)]
        classes = exports.yolo_classes((folder / yolo[0]).absolute().parent) if yolo else {}
        for name in yolo:
            boxes[photo_of(name)] = exports.read_yolo(folder / name, classes)
    return boxes
