"""The lines of text in a photo, read in this process by rapidocr."""

import re
from collections.abc import Sequence
from functools import cached_property
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps

from lookwhere.core.cache import Store
from lookwhere.core.host_state import unchanged_environment
from lookwhere.core.limits import MAX_TEXT
from lookwhere.core.records import Regions
from lookwhere.vision.windows import Window

VERSION = 2
LONGEST_SIDE = 2000  # pixels: a larger window is reduced to this
SHORTEST_SIDE = 320  # and a smaller one enlarged, as far as the longest allows
MOST_LINES = 500
LEGIBLE = 0.8  # the mean score of lines that are the right way up
# The reader drops narrow spaces, and so runs a date into the time that follows it.
JOINED_TIME = re.compile(r"(\d[/.-]\d{2}(?:\d{2})?)(?=\d{2}:\d{2})")
SET_BY_OPENCV = ("LD_LIBRARY_PATH", "QT_QPA_PLATFORM_PLUGIN_PATH", "QT_QPA_FONTDIR")  # on import


class TextReader:
    """Cheap to make: the models are loaded only when the cache lacks something."""

    def read(self, windows: Sequence[Window]) -> list[Regions]:
        """Each window's lines, as regions of the photo that are named by what they say."""
        by_key = {window.key: window for window in windows}
        store = Store("text", rapidocr=version("rapidocr"), version=VERSION)
        found = store.fill(
            [window.key for window in windows],
            lambda keys: [self._lines(by_key[key]) for key in keys],
            chunk=8,
        )
        regions = []
        for window, lines in zip(windows, found, strict=True):
            shares = window.in_photo(np.reshape([box for _, box, _ in lines], (-1, 4)))
            boxes = (shares * ([window.photo.width, window.photo.height] * 2)).astype(np.float32)
            names = (JOINED_TIME.sub(r"\1 ", text) for text, *_ in lines)
            scores = (score for *_, score in lines)
            regions.append(Regions(tuple(names), boxes, tuple(scores), lines=len(lines)))
        return regions

    def _lines(self, window: Window) -> list[tuple[str, list[float], float]]:
        """Each line's text, its box as shares of the window, and its score."""
        picture = window.picture(LONGEST_SIDE // 3)
        scale = min(max(SHORTEST_SIDE / min(picture.size), 1), LONGEST_SIDE / max(picture.size))
        size = np.maximum(np.multiply(picture.size, scale).round(), 1).astype(int)
        # The models would enlarge a thin strip without limit, so it is padded instead.
        padding = (0, 0, *np.maximum(SHORTEST_SIDE - size, 0).tolist())
        resized = picture.resize(tuple(size.tolist()), Image.Resampling.BICUBIC)
        result = self._upright_or_turned(ImageOps.expand(resized, padding, "gray"))
        lines = []
        for place, text in enumerate((result.txts or ())[:MOST_LINES]):
            corners = (np.asarray(result.boxes[place]) / size).clip(0, 1)
            box = np.concatenate([corners.min(0), np.ptp(corners, axis=0)])
            if text.strip() and box[2:].all():
                score = round(float(result.scores[place]), 4)
                lines.append((text.strip()[:MAX_TEXT], box.round(5).tolist(), score))
        return lines

    def _upright_or_turned(self, picture: Image.Image) -> Any:
        """Left to turn each line, rapidocr reads an upright "89.00" as "00.68"."""
        upright = self._ocr(picture, use_cls=False)
        if not upright.txts or np.mean(upright.scores) >= LEGIBLE:
            return upright
        turned = self._ocr(picture, use_cls=True)
        return turned if turned.txts and sum(turned.scores) > sum(upright.scores) else upright

    @cached_property
    def _ocr(self) -> Any:
        with unchanged_environment(*SET_BY_OPENCV):
            from rapidocr import RapidOCR

        return RapidOCR(
            params={
                "Global.log_level": "error",
                "Det.limit_side_len": SHORTEST_SIDE,
                "EngineConfig.onnxruntime.intra_op_num_threads": torch.get_num_threads(),
            }
        )
