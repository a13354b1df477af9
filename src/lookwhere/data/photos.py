"""The one photo loader: any common format or mode becomes upright RGB."""

import io
import os
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from lookwhere.core.cache import Store, digest
from lookwhere.core.chunks import chunks
from lookwhere.core.console import log, progress
from lookwhere.core.errors import LookwhereError
from lookwhere.core.files import file_digest
from lookwhere.core.limits import MAX_PIXELS
from lookwhere.core.records import Photo, Regions
from lookwhere.data.boxes import Boxes
from lookwhere.data.finder import photo_files
from lookwhere.data.problems import Fault, Problems

FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF", "HEIF")
HEADROOM = 3  # a reduced decode keeps this many times the pixels asked for, along each side
QUARTER_TURNS = (5, 6, 7, 8)  # EXIF orientations that swap width and height

UNREADABLE = Fault(
    "Photos that cannot be read",
    "Their questions are left out of training and count as wrong. Copy the files again.",
    named=None,
)


def open_photo(
    source: str | Path | bytes | Image.Image | np.ndarray,
    regions: Regions | None = None,
    name: str | None = None,
) -> Photo:
    """A photo from a file, a file's bytes, a PIL image or an array, with its boxes clipped."""
    if isinstance(source, str | Path):
        with _naming(str(source)):
            photo = Photo(name or Path(source).name, Path(source), *_measure(Path(source)))
    else:
        name = name or "photo"
        with _naming(name):
            image = _in_memory(source)
        photo = Photo(name, image, *image.size, digest(image.size, image.tobytes()))
    if not regions:
        return photo
    boxes, problems = Boxes("regions"), Problems()
    for region, box in zip(regions.names, regions.boxes, strict=True):
        boxes[photo.name].add(region, box)
    fitted = boxes.fit({photo.name: (photo.width, photo.height)}, problems)
    for problem in problems.found():
        log.warning("%s", problem)
    return replace(photo, regions=fitted[photo.name])


def pixels(photo: Photo, at_least: int | None = None) -> Image.Image:
    """The upright RGB picture. With `at_least`, a big JPEG may come at a fraction of its size."""
    if photo.source is None:
        raise LookwhereError(
            f"Only imported features of photo {photo.name} are at hand. Add its file to the folder."
        )
    if isinstance(photo.source, Image.Image):
        return photo.source.copy()
    with _naming(str(photo.source)), _open(photo.source) as image:
        if at_least:
            image.draft(None, (HEADROOM * at_least,) * 2)
        return _upright_rgb(image)


def photos_in(folder: Path) -> list[Path]:
    """The photo files in a folder and its subfolders, in order."""
    return [folder / name for name in photo_files(folder)]


def verified(files: Mapping[str, Path], problems: Problems) -> dict[str, Photo]:
    """The photos, by name, whose files decode to the end. An unchanged file is decoded once."""

    def attempt(path: Path) -> tuple[int, int, str] | str:
        try:
            return _measure(path)
        except Exception as error:
            return _cause(error)

    keys = {name: stamp(path) for name, path in files.items()}
    store = Store("photos", version=1)
    facts = store.get(keys.values())
    new = [name for name, key in keys.items() if key not in facts]
    with (
        ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as threads,
        progress("Checking photos", len(new), "photos") as advance,
    ):
        for some in chunks(new, 512):
            results = threads.map(attempt, [files[name] for name in some])
            fresh = dict(zip([keys[name] for name in some], results, strict=True))
            # A failure may be the machine's and pass, so it is not remembered.
            store.put({key: fact for key, fact in fresh.items() if not isinstance(fact, str)})
            facts |= fresh
            advance(len(some))
    photos = {}
    for name, path in files.items():
        if isinstance(fact := facts[keys[name]], str):
            problems.add(UNREADABLE, f"{path}: {fact}")
        else:
            photos[name] = Photo(name, path, *fact)
    return photos


def stamp(path: Path) -> str:
    """Changes whenever the file does: a copy can forge the modification time, but not ctime."""
    try:
        stat = path.stat()
    except OSError:
        return ascii(str(path))
    return f"{str(path.absolute())!a} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"


def _measure(path: Path) -> tuple[int, int, str]:
    """Upright width, height and digest. Only decoding to the end finds a file that is cut off."""
    if not path.is_file():
        raise ValueError("there is no such file")
    if not path.stat().st_size:
        raise ValueError("the file is empty")
    with _open(path) as image:
        if image.format in ("JPEG", "MPO"):
            turned = image.getexif().get(ExifTags.Base.Orientation) in QUARTER_TURNS
            width, height = image.size[::-1] if turned else image.size
            image.draft(None, (1, 1))
            image.load()
        else:
            width, height = _upright_rgb(image).size
    return width, height, file_digest(path)[:32]


@cache
def _prepare_pillow() -> list[str]:
    from pillow_heif import register_heif_opener

    register_heif_opener()
    Image.init()
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS  # its own limit refuses a 200-megapixel phone's photos
    return [name for name in FORMATS if name in Image.OPEN]


@contextmanager
def _open(file: Path | BinaryIO) -> Iterator[Image.Image]:
    with Image.open(file, formats=_prepare_pillow()) as image:
        _check_size(*image.size)
        yield image


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Image.DecompressionBombError
    if not width * height:
        raise ValueError("it has no pixels")


def _in_memory(source: bytes | Image.Image | np.ndarray) -> Image.Image:
    if isinstance(source, bytes):
        with _open(io.BytesIO(source)) as image:
            return _upright_rgb(image)
    if isinstance(source, Image.Image):
        _check_size(*source.size)
        return _upright_rgb(source)
    if source.ndim not in (2, 3) or source.shape[2:] > (4,):
        raise ValueError(f"its shape is {source.shape}, not height × width × channels")
    _check_size(*source.shape[:2])
    levels = _eight_bit(source[..., 0] if source.shape[2:] == (1,) else source)
    return _upright_rgb(Image.fromarray(levels))


def _upright_rgb(image: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if image.mode == "F" or image.mode.startswith("I"):
        image = Image.fromarray(_eight_bit(np.asarray(image)))
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _eight_bit(values: np.ndarray) -> np.ndarray:
    """Scale from the type's range or, for types that have none, the usual range that fits."""
    if values.dtype == np.uint8:
        return values
    levels = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    levels -= min(levels.min(), 0)
    if values.dtype.kind == "u" and values.itemsize == 2:
        ranges = [65535]
    else:
        ranges = [1, 255, 65535] if values.dtype.kind in "fb" else [255, 65535]
    peak = float(levels.max())
    white = next((top for top in ranges if peak <= top * 1.001), peak)
    return (levels * (255 / white)).round().clip(0, 255).astype(np.uint8)


def _cause(error: Exception) -> str:
    if isinstance(error, UnidentifiedImageError):
        return "it is not a JPEG, PNG, WebP, TIFF, HEIC or other known picture"
    if isinstance(error, Image.DecompressionBombError):
        return f"it has over {MAX_PIXELS:,} pixels"
    return "the file is cut off" if "truncated" in str(error).lower() else str(error).strip()


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # decoders raise many kinds
        raise LookwhereError(
            f"{name} cannot be read as a photo: {_cause(error)}. Check it, or give another copy."
        ) from error
