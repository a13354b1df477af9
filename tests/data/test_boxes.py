import numpy as np
import pytest
from data_folders import coco, own, picture, regions_of, reported, voc, write
from hypothesis import given
from hypothesis import strategies as st

from lookwhere.core.errors import LookwhereError
from lookwhere.core.records import Regions
from lookwhere.data.boxes import Boxes
from lookwhere.data.photos import open_photo
from lookwhere.data.problems import Problems
from lookwhere.data.read import read
from lookwhere.data.regions import read_regions, regions_csv

HEADER = "image,name,x,y,width,height\n"
# One cup at (10, 6, 20, 12) of a 40 × 30 photo; the first file of each holds the box.
EXPORTS = {
    "table": {"regions.csv": HEADER + "a.png,cup,10,6,20,12\nb.png,hat,1,1,5,5"},
    "corners": {"regions.tsv": "image\tname\txmin\tymin\txmax\tymax\na.png\tcup\t10\t6\t30\t18"},
    "COCO, of a larger copy": {"result.json": coco("x/a.png", (80, 60), "cup", [20, 12, 40, 24])},
    "VOC": {"annotations/a.xml": voc("old name.png", (40, 30), ("cup", 10, 6, 30, 18))},
    "YOLO": {"labels/a.txt": "1 0.5 0.4 0.5 0.4\n", "classes.txt": "hat\ncup\n"},
    "YOLO outlines": {"labels/a.txt": "1 .25 .2 .75 .2 .5 .6", "data.yaml": "names: {1: cup}"},
}


@pytest.mark.parametrize("kind", EXPORTS)
def test_every_export_gives_the_same_box(tmp_path, kind):
    photo = read(write(own(tmp_path, regions=None), EXPORTS[kind])).photos["a.png"]
    assert regions_of(photo) == [("cup", [10, 6, 20, 12])]
    alone = read_regions(tmp_path / next(iter(EXPORTS[kind])), open_photo(photo.source))
    assert alone.names == ("cup",)
    assert np.allclose(alone.boxes, photo.regions.boxes)


@given(st.lists(st.tuples(*[st.integers(-60, 60).map(lambda n: 2 * n)] * 4), min_size=1))
def test_a_fitted_box_is_its_intersection_with_the_photo(given_boxes):
    boxes, expected = Boxes(), []
    for x, y, width, height in given_boxes:
        boxes["a"].add("thing", (x, y, width, height))
        across = set(range(x, x + width)) & set(range(80))
        down = set(range(y, y + height)) & set(range(60))
        if across and down:
            expected.append([min(across), min(down), len(across), len(down)])
    assert boxes.fit({"a": (80, 60)}, Problems())["a"].boxes.tolist() == expected


@pytest.mark.parametrize(
    ("rows", "kind", "count"),
    [
        ("a.png,c,50,0,5,5\na.png,c,3,3,0,5\na.png,c,nan,3,4,5", "without area", 3),
        ("a.png,c,30,20,15,5\n" * 9, "partly outside", 9),
        ("a.png,c,0.1,0.2,0.5,0.5", "fractions", 1),
        ("a.png,c,20,15,35,28\na.png,c,2,2,9,9", "corners", 1),
        ('a.png,c,ten,0,5,5\na.png,c,"1,234",0,5,5\na.png,,1,1,5,5', "cannot be used", 3),
        ("z.png,c,1,1,5,5", "not there", 1),
    ],
)
def test_doubtful_boxes_are_counted_by_cause(tmp_path, rows, kind, count):
    assert reported(read(own(tmp_path, regions=HEADER + rows)), kind).count == count


def test_boxes_drawn_on_a_sideways_photo_are_not_stretched_onto_it(tmp_path):
    files = {"a.xml": voc("a.png", (30, 40), ("cup", 1, 1, 9, 9))}
    data = read(write(own(tmp_path, regions=None), files))
    assert (len(data.photos["a.png"].regions), reported(data, "sideways").count) == (0, 1)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"r.csv": HEADER + "a.png,c,0.1,0.2,0.5,0.5"}, "fractions"),
        ({"r.csv": HEADER + "b.png,c,1,2,5,5"}, "no boxes for a photo named 'a.png'"),
        ({"r.csv": HEADER + "a.png,c,1,2,5,5\n" * 2001}, "limit of 2,000 regions"),
        ({"a.txt": "0 0.5 0.5 0.1 0.1"}, "classes.txt"),
        ({"a.txt": "0 20 15 8 8", "classes.txt": "cup"}, "line 1"),
        ({"a.xml": "<a>" * 100}, "nested"),
        ({"a.xml": '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>'}, "cannot be read"),
        ({"a.json": "[" * 100_000}, "nested"),
    ],
)
def test_an_unusable_regions_file_is_refused(tmp_path, files, message):
    photo = open_photo(picture(tmp_path / "a.png"))
    with pytest.raises(LookwhereError, match=message):
        read_regions(write(tmp_path, files) / next(iter(files)), photo)


@pytest.mark.parametrize("names", [(), ("=cup", 'a "big", red hat')])
def test_written_regions_read_back(tmp_path, names):
    boxes = np.array([[1.5, 2, 10, 12], [4, 4, 8, 8]], np.float32)[: len(names)]
    photo = open_photo(picture(tmp_path / "a.png"), Regions(names, boxes))
    back = read_regions(write(tmp_path, {"r.csv": regions_csv(photo)}) / "r.csv", photo)
    assert (back.names, back.boxes.tolist()) == (names, boxes.tolist())
