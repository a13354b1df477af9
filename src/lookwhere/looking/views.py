"""What a pretrained model is shown: the whole photo, and a close-up of what the question links."""

from collections.abc import Sequence

import numpy as np

from lookwhere.core.settings import LookingSettings, Settings
from lookwhere.core.structure import Link
from lookwhere.engines.view import Corners, View, coverage
from lookwhere.scenes.scene import Scene
from lookwhere.vision.colours import histograms
from lookwhere.vision.windows import LONG, Window, parts_of

SMALLEST = 32  # pixels along a close-up's side
SURROUNDINGS = 2.5  # times a box's side


def whole_views(scene: Scene, settings: Settings, several: bool) -> tuple[View, ...]:
    """One view or, of a long photo and for an engine that takes `several`, one for each part."""
    photo, keep_shape = scene.photo, settings.looking.keep_shape
    windows = parts_of(photo) if keep_shape and several else [Window(photo)]
    boxes = np.array([window.shares for window in windows]) * ([photo.width, photo.height] * 2)
    return tuple(
        View(photo, _in_photo(corners, scene), *_paint(scene), LONG if keep_shape else None)
        for corners in corners_of(boxes)
    )


def zoom_links(scene: Scene, settings: Settings) -> tuple[Link, ...]:
    """The links that say where to look closer."""
    if not (settings.vlm.zoom and scene.shows_photo):
        return ()
    if scene.subject_links or settings.looking.zoom_on == "subject":
        return scene.subject_links
    things = scene.structure.parse.things
    return tuple(link for thing in things for link in scene.surest_links(thing))


def close_up(scene: Scene, links: Sequence[Link], looking: LookingSettings) -> View | None:
    """The linked things in one crop, which keeps their layout. None if it would be no closer."""
    if not links:
        return None
    corners = corners_of(scene.boxes[[link.region for link in links]])
    start, end = corners[:, :2].min(0), corners[:, 2:].max(0)
    sides = (end - start) * (1 + 2 * looking.margin)
    sides = sides.clip(min=max(looking.narrowest * sides.max(), SMALLEST))
    crop = _in_photo(np.concatenate([start + end - sides, start + end + sides]) / 2, scene)
    width, height = crop[2] - crop[0], crop[3] - crop[1]
    if width * height > looking.largest * scene.photo.width * scene.photo.height:
        return None
    max_aspect, small = 1.0 if looking.keep_shape else None, max(width, height) <= looking.small
    return View(scene.photo, crop, *_paint(scene), max_aspect, small)


def subject_colours(scene: Scene) -> np.ndarray | None:
    """Two colour histograms, of the thing that is asked about and of its surroundings.

    None if it is unclear which thing that is.
    """
    things = scene.structure.parse.things
    links = scene.subject_links or (scene.surest_links(things[0]) if len(things) == 1 else ())
    if not (links and scene.shows_photo):
        return None
    boxes = scene.boxes[[link.region for link in links]]
    sides = boxes[:, 2:] * SURROUNDINGS
    around = np.hstack([boxes[:, :2] + (boxes[:, 2:] - sides) / 2, sides])
    return np.stack([_mean_colours(scene, boxes), _mean_colours(scene, around)])


def _mean_colours(scene: Scene, boxes: np.ndarray) -> np.ndarray:
    whole, crops = np.array([[0.0, 0, 1, 1]]), pixel_corners(boxes, scene)
    pictures = (View(scene.photo, crop, *_paint(scene)).picture(SMALLEST) for crop in crops)
    return np.mean([histograms(np.asarray(picture), whole)[0] for picture in pictures], 0)


def hidden_boxes(scene: Scene) -> list[tuple[float, ...]]:
    """The areas that the query takes away, apart from the whole photo."""
    numbers = [n for n in sorted(scene.query.hidden) if 0 < n <= len(scene.photo.regions)]
    return [*map(tuple, scene.photo.all_boxes[numbers].tolist()), *scene.query.erased]


def by_region(weights: np.ndarray, cells: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """(..., cells) attention as (..., boxes) shares that sum to 1. Box 0 is the whole photo.

    A cell's weight goes to the smallest box that covers it, and the rest to the whole photo.
    """
    order = [*(boxes[1:, 2:].prod(1).argsort(kind="stable") + 1), 0]
    covered = coverage(corners_of(boxes), cells)[order].clip(max=1)
    covered[1:] *= (1 - covered[:-1]).cumprod(0)
    shares = weights @ covered[np.argsort(order)].T
    return (shares / shares.sum(-1, keepdims=True).clip(min=1e-30)).astype(np.float32)


def corners_of(boxes: np.ndarray) -> np.ndarray:
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]).astype(float)


def pixel_corners(boxes: np.ndarray, scene: Scene) -> tuple[Corners, ...]:
    return tuple(_in_photo(corners, scene) for corners in corners_of(boxes.reshape(-1, 4)))


def _paint(scene: Scene) -> tuple[tuple[Corners, ...], tuple[Corners, ...]]:
    """The areas that are painted out, and those that the paint spares."""
    everything = ((0, 0, scene.photo.width, scene.photo.height),)
    if not scene.shows_photo:
        return everything, ()
    if 0 in scene.query.hidden:
        return everything, pixel_corners(scene.boxes[1:], scene)
    return pixel_corners(np.array(hidden_boxes(scene)), scene), ()


def _in_photo(corners: np.ndarray, scene: Scene) -> Corners:
    """In whole pixels of the photo, and never empty."""
    size = np.array([scene.photo.width, scene.photo.height])
    start = np.floor(corners[:2]).clip(0, size - 1)
    left, top, right, bottom = map(int, [*start, *np.ceil(corners[2:]).clip(start + 1, size)])
    return left, top, right, bottom
