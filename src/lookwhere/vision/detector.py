"""Named boxes for a bare photo: the things that a question names, then a vocabulary's."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np
import torch
from cachetools import LRUCache

from lookwhere.core import hub, runtime
from lookwhere.core.cache import ArrayStore, Store, digest
from lookwhere.core.chunks import chunks
from lookwhere.core.console import progress
from lookwhere.core.records import Photo, Regions
from lookwhere.core.settings import DetectionSettings, VisionSettings
from lookwhere.data.boxes import overlaps
from lookwhere.structure import wordnet
from lookwhere.vision.owl import Owl, Proposals
from lookwhere.vision.pixels import batch_size, prefetch
from lookwhere.vision.vocabulary import GENERAL
from lookwhere.vision.windows import Window, tiles_of

VERSION = 3  # of the arithmetic
FAINTEST = 0.003  # the least score of a box that is kept for counting
MOST_OF_A_NAME = 300
CHUNK = 16  # windows saved at a time
REMEMBERED = 64  # windows

Search = str | None  # a phrase, or None for the whole vocabulary
Wanted = Sequence[tuple[Photo, tuple[str, ...]]]  # photos, each with the phrases to seek


class Found(NamedTuple):
    name: str
    box: list[float]  # x, y, width and height as shares of the photo
    score: float


class Instances(NamedTuple):
    """All that may be one named thing, surest first."""

    regions: Regions
    probabilities: np.ndarray  # that each box shows one more of them
    trusted: bool = False  # the boxes were drawn, or found by a detector that was taught the thing


class Detector:
    keeps_vectors = False  # they are large, and only teaching needs them

    def __init__(self, vision: VisionSettings, settings: DetectionSettings) -> None:
        self.name, self.settings = vision.detector, settings
        self.vocabulary = tuple(dict.fromkeys(vision.vocabulary or GENERAL))
        self.dtype = runtime.precision()
        self._recent: LRUCache[str, Proposals] = LRUCache(REMEMBERED)

    def find(self, wanted: Wanted) -> list[Regions]:
        """For each photo and its phrases, the regions. A name's most confident box is its first."""
        regions = []
        for (photo, phrases), found in zip(wanted, self._search(wanted), strict=True):
            by_phrase = [self._likely(found[phrase]) for phrase in dict.fromkeys(phrases)]
            regions.append(regions_of(photo, self._merge(by_phrase, found[None])))
        return regions

    def instances(self, photo: Photo, phrase: str) -> Instances:
        """Every box that may show the thing, however many and however faint."""
        found = self._search([(photo, (phrase,))])[0][phrase]
        scores = np.log([box.score for box in found])
        of_score, of_share, constant = self.settings.odds
        odds = of_score * scores + of_share * (scores - scores[:1]) + constant
        return Instances(regions_of(photo, found), 1 / (1 + np.exp(-odds)))

    def _search(self, wanted: Wanted) -> list[dict[Search, list[Found]]]:
        results = self._search_windows([(Window(photo), phrases) for photo, phrases in wanted])
        for (photo, phrases), found in zip(wanted, results, strict=True):
            missed = phrases and not any(self._likely(found[phrase]) for phrase in phrases)
            if missed and self.settings.tiles and (tiles := tiles_of(photo)):
                in_tiles = self._search_windows([(tile, phrases) for tile in tiles])
                for phrase in phrases:
                    found[phrase] = self._distinct([b for tile in in_tiles for b in tile[phrase]])
        return results

    def _search_windows(
        self, wanted: Sequence[tuple[Window, tuple[str, ...]]]
    ) -> list[dict[Search, list[Found]]]:
        store = Store(
            "detections",
            detector=hub.identity(self.name),
            vocabulary=self.vocabulary,
            settings=self.settings.model_dump(exclude={"odds", "tiles"}),
            precision=str(self.dtype),
            version=VERSION,
        )
        keys = {
            (window.key, search): digest(window.key, search)
            for window, phrases in wanted
            for search in (None, *phrases)
        }
        found = store.get(keys.values())
        windows = {window.key: window for window, _ in wanted}
        missing: dict[Window, list[Search]] = {}
        for (window_key, search), key in keys.items():
            if key not in found:
                missing.setdefault(windows[window_key], []).append(search)
        if missing:
            with progress("Finding regions", len(missing), "photos") as advance, torch.no_grad():
                for chunk in chunks(self._detect(missing), CHUNK):
                    fresh = {keys[what]: boxes for done in chunk for what, boxes in done.items()}
                    store.put(fresh)
                    found |= fresh
                    advance(len(chunk))
        return [
            {s: [Found(*box) for box in found[keys[window.key, s]]] for s in (None, *phrases)}
            for window, phrases in wanted
        ]

    @cached_property
    def _model(self) -> Owl:
        return Owl(self.name, self.dtype)

    def _detect(
        self, wanted: dict[Window, list[Search]]
    ) -> Iterator[dict[tuple[str, Search], list[Found]]]:
        """A window at a time, what each search finds."""
        settings = self.settings
        phrases = sorted({s for searches in wanted.values() for s in searches if s is not None})
        names_of = {phrase: self._names_of(phrase) for phrase in phrases}
        sought = sorted(set().union(*names_of.values()))
        vectors = dict(zip(sought, self._embed(sought), strict=True))
        for window, proposals in self._proposals(list(wanted)):
            rivals, likeliest = proposals.best_of(self._vocabulary_vectors)
            boxes, done = window.in_photo(proposals.boxes), {}
            for search in wanted[window]:
                if search is None:
                    names, scores = np.array(self.vocabulary)[likeliest], rivals
                    best = np.zeros(len(self.vocabulary), scores.dtype)
                    np.maximum.at(best, likeliest, scores)
                    floor = np.maximum(
                        settings.vocabulary_floor, settings.of_best * best[likeliest]
                    )
                else:
                    names = np.full(len(boxes), search)
                    scores, _ = proposals.best_of(np.stack([vectors[n] for n in names_of[search]]))
                    floor = np.maximum(FAINTEST, settings.of_rival * rivals)
                rows = np.flatnonzero((scores >= floor) & (boxes[:, 2:] > 0).all(1))
                rounded = boxes[rows].astype(float).round(5).tolist()
                likely = map(Found, names[rows].tolist(), rounded, scores[rows].tolist())
                done[window.key, search] = self._distinct(list(likely))
            yield done

    def _names_of(self, phrase: str) -> list[str]:
        """The detector knows one thing better than several, and a man better than a person."""
        if not self.settings.kinds:
            return [phrase]
        one = wordnet.singular(phrase)
        return [one, *(name for name in self.vocabulary if wordnet.is_usually_a(name, one))]

    def _proposals(self, windows: list[Window]) -> Iterator[tuple[Window, Proposals]]:
        model, new = self._model, []
        for window in windows:
            if seen := self._recent.get(window.key):
                yield window, seen
            else:
                new.append(window)
        inputs = prefetch(lambda window: model.square(window.picture(model.preprocessor.size)), new)
        made = chain.from_iterable(map(model.propose, chunks(inputs, batch_size())))
        for window, proposals in zip(new, made, strict=True):
            kept = proposals if self.keeps_vectors else replace(proposals, vectors=torch.empty(0))
            self._recent[window.key] = kept
            yield window, proposals

    @cached_property
    def _vocabulary_vectors(self) -> np.ndarray:
        return np.stack(self._embed(self.vocabulary))

    def _embed(self, phrases: Sequence[str]) -> list[np.ndarray]:
        store = ArrayStore("phrases", detector=hub.identity(self.name), version=VERSION)
        prompts = [self.settings.prompt.replace("{}", phrase) for phrase in phrases]
        return store.fill(prompts, self._model.embed, 512)

    def _distinct(self, found: list[Found]) -> list[Found]:
        """Non-maximum suppression: one box for each thing, surest first."""
        settings, boxes = self.settings, _boxes(found)
        names = np.array([box.name for box in found])
        left = np.argsort([-box.score for box in found], kind="stable")
        kept: list[Found] = []
        while len(left) and len(kept) < MOST_OF_A_NAME:
            first, left = left[0], left[1:]
            kept.append(found[first])
            alike = names[left] == names[first]
            limit = np.where(alike, settings.same_name_overlap, settings.overlap)
            left = left[overlaps(boxes[[first]], boxes[left])[0] <= limit]
        return kept

    def _likely(self, found: list[Found]) -> list[Found]:
        best = found[0].score if found else 0
        floor = max(self.settings.phrase_floor, self.settings.of_best * best)
        return [box for box in found if box.score >= floor]

    def _merge(self, by_phrase: list[list[Found]], general: list[Found]) -> list[Found]:
        """The phrases take turns, so each keeps its best box. The vocabulary adds other things."""
        most = self.settings.most
        asked = [box for box in chain.from_iterable(zip_longest(*by_phrase)) if box][:most]
        names, general = {box.name for box in asked}, general[:most]
        taken = overlaps(_boxes(general), _boxes(asked)).max(1, initial=0) > self.settings.overlap
        others = [box for at, box in enumerate(general) if not (taken[at] or box.name in names)]
        return [*asked, *others][:most]


def regions_of(photo: Photo, found: list[Found]) -> Regions:
    boxes = _boxes(found) * ([photo.width, photo.height] * 2)
    names, scores = (box.name for box in found), (round(box.score, 4) for box in found)
    return Regions(tuple(names), boxes.astype(np.float32), tuple(scores))


def _boxes(found: list[Found]) -> np.ndarray:
    return np.array([box.box for box in found]).reshape(-1, 4)
