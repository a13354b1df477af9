import os
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from data_folders import own, picture, regions_of, reported
from PIL import Image

from lookwhere.core.errors import LookwhereError
from lookwhere.core.records import Regions
from lookwhere.data.photos import open_photo, photos_in, pixels
from lookwhere.data.read import read


def flat(mode, value):
    return Image.new(mode, (32, 16), value)


@pytest.mark.parametrize(
    ("name", "image", "colour"),
    [
        ("grey.jpg", flat("L", 100), (100, 100, 100)),
        ("palette.png", flat("RGB", (255, 0, 0)).convert("P"), (255, 0, 0)),
        ("clear.png", flat("RGBA", (0, 0, 0, 0)), (255, 255, 255)),
        ("cmyk.jpg", flat("CMYK", (0, 255, 255, 0)), (255, 0, 0)),
        ("deep.png", flat("I;16", 257 * 100), (100, 100, 100)),
        ("deep.tiff", flat("I;16B", 257 * 100), (100, 100, 100)),
        ("float.tiff", flat("F", 0.4), (102, 102, 102)),
        ("web.webp", flat("RGB", (0, 0, 250)), (0, 0, 250)),
        ("phone.HEIC", flat("RGB", (0, 200, 0)), (0, 200, 0)),
    ],
)
def test_every_mode_and_format_gives_its_colour(tmp_path, name, image, colour):
    pillow_heif.register_heif_opener()
    image.save(tmp_path / name)
    loaded = pixels(open_photo(tmp_path / name))
    assert (loaded.mode, loaded.size) == ("RGB", (32, 16))
    assert loaded.getpixel((5, 5)) == pytest.approx(colour, abs=4)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tiff", "a.heic"])
def test_a_photo_taken_sideways_is_upright(tmp_path, name):
    pillow_heif.register_heif_opener()
    image, exif = flat("RGB", "black"), Image.Exif()
    image.paste("white", (0, 0, 16, 16))
    exif[0x0112] = 6  # turn clockwise: the left half goes to the top
    image.save(tmp_path / name, exif=exif.tobytes())
    photo = open_photo(tmp_path / name)
    assert (photo.width, photo.height) == pixels(photo).size == (16, 32)
    assert pixels(photo).getpixel((8, 4))[0] > 200 > 50 > pixels(photo).getpixel((8, 28))[0]


def test_a_path_bytes_an_image_and_arrays_give_the_same_pixels(tmp_path):
    path = picture(tmp_path / "a.jpg")
    with Image.open(path) as image:
        array = np.asarray(image)
        deep = array.astype(np.uint16) * 257
        for source in (path, str(path), path.read_bytes(), image, array, array / 255, deep):
            assert np.array_equal(pixels(open_photo(source), at_least=224), array)


def test_a_big_jpeg_decodes_smaller_but_not_too_small(tmp_path):
    photo = open_photo(picture(tmp_path / "a.jpg", (800, 600)))
    assert (photo.width, pixels(photo, at_least=48).size) == (800, (200, 150))


def test_boxes_are_clipped_to_the_photo():
    boxes = np.array([[-5, 5, 15, 100], [50, 0, 5, 5]], np.float32)
    photo = open_photo(flat("RGB", 0), Regions(("in", "out"), boxes))
    assert regions_of(photo) == [("in", [0, 5, 10, 11])]


def test_photos_are_found_in_subfolders_without_hidden_files(tmp_path):
    paths = [picture(tmp_path / name) for name in ("b é.JPG", "sub/a.png")]
    (tmp_path / "._b.jpg").write_text("a Mac's note")
    (tmp_path / "sub" / "loop").symlink_to(tmp_path)
    assert photos_in(tmp_path) == paths


def test_all_broken_photos_are_named_at_once(tmp_path):
    names = [f"{number}.jpg" for number in range(9)] + ["cut.png"]
    rows = "".join(f"{name},What is it?,x\n" for name in names)
    own(tmp_path, "image,question,answer\n" + rows, None, names)
    for name in names[1:]:
        path = tmp_path / "images" / name
        path.write_bytes(b"" if name == "1.jpg" else path.read_bytes()[:-200])
    data = read(tmp_path)
    assert (list(data.photos), len(data.questions)) == (["0.jpg"], 10)
    examples = reported(data, "cannot be read").examples
    assert [example.endswith("cut off") for example in examples] == [False] + [True] * 8


def test_a_photo_changed_under_its_old_name_size_and_date_has_a_new_digest(tmp_path):
    own(tmp_path, "image,question,answer\na.bmp,What is it?,x", None, ["a.bmp"])
    path = tmp_path / "images/a.bmp"
    before, stat = read(tmp_path).photos["a.bmp"].digest, path.stat()
    path.write_bytes(picture(tmp_path / "other.bmp").read_bytes())
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert read(tmp_path).photos["a.bmp"].digest != before


def test_too_many_pixels_are_refused_from_the_header(tmp_path):
    data = picture(tmp_path / "a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 50_000, 50_000) + data[24:29]
    with pytest.raises(LookwhereError, match="250,000,000 pixels"):
        open_photo(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])


@pytest.mark.parametrize("source", ["nowhere.jpg", b"text", np.zeros((3, 8, 8)), np.zeros((0, 4))])
def test_what_is_no_photo_is_refused(source):
    with pytest.raises(LookwhereError, match="cannot be read as a photo"):
        open_photo(source)
