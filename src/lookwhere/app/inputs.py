"""What users pass to the API, checked and made into records."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from os import PathLike as OsPath
from typing import Any

import numpy as np

from lookwhere.core.changes import Changes, read_settings
from lookwhere.core.console import log
from lookwhere.core.errors import LookwhereError
from lookwhere.core.limits import MAX_CHOICES, MAX_REGIONS, MAX_TEXT
from lookwhere.core.records import SPLITS, Dataset, Photo, Query, Question, Regions
from lookwhere.core.settings import DataSettings
from lookwhere.data.paths import as_path, optional_path
from lookwhere.data.photos import open_photo
from lookwhere.data.questions import clean_question, split_choices
from lookwhere.data.read import as_source, read
from lookwhere.data.regions import read_regions
from lookwhere.data.submissions import split_to_advise
from lookwhere.data.tables import DataFrame

PathLike = str | OsPath[str]
SettingsLike = PathLike | Changes | None
RegionsLike = PathLike | Sequence[Any] | None


def changes(settings: SettingsLike) -> Changes:
    if settings is None or isinstance(settings, Mapping):
        return settings or {}
    if not isinstance(settings, str | OsPath):
        raise LookwhereError(
            f"Settings are a TOML file or a dict, not a {type(settings).__name__}."
        )
    return read_settings(as_path(settings, "settings"))


def given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def names(value: str | Sequence[str] | None) -> list[str] | None:
    """A list, or names between commas. "none" is the empty list."""
    if value is None:
        return None
    parts = value.split(",") if isinstance(value, str) else value
    listed = list(dict.fromkeys(part.strip().lower() for part in parts))
    return [] if listed == ["none"] else listed


def text(value: str, what: str) -> str:
    if not isinstance(value, str):
        raise LookwhereError(
            f"The {what} should be one piece of text, not a {type(value).__name__}."
        )
    if not value.strip():
        raise LookwhereError(f"The {what} is empty. Give it as text.")
    if len(value) > MAX_TEXT:
        raise LookwhereError(f"The {what} is over {MAX_TEXT:,} characters long. Shorten it.")
    return value.strip()


def check_confidence(value: float, what: str) -> None:
    if not 0 <= value <= 1:
        raise LookwhereError(f"{what} is a confidence from 0 to 1, and not {value!r}.")


def region_names(values: Sequence[str]) -> tuple[str, ...]:
    return _texts(values, "region name", MAX_REGIONS)


def _texts(values: Sequence[str], what: str, most: int) -> tuple[str, ...]:
    if (
        isinstance(values, str | Mapping | DataFrame)
        or not isinstance(values, Collection)
        or len(values) > most
    ):
        raise LookwhereError(f"Give each {what} by itself in a list, and at most {most:,}.")
    return tuple(text(value, what) for value in values)


def photo(source: Any, regions: RegionsLike = None) -> Photo:
    """`regions` is a file, `(name, box)` pairs, or mappings with `name`, `box` and a `score`."""
    opened = source if isinstance(source, Photo) else open_photo(source)
    if regions is None:
        return opened
    if isinstance(regions, str | OsPath):
        return replace(opened, regions=read_regions(as_path(regions, "regions"), opened))
    try:
        fields = [_region_fields(region) for region in regions]
        boxes = np.array([box for _, box, _ in fields], np.float32).reshape(len(fields), 4)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise LookwhereError(
            "Give regions as a file, or as a list of (name, (x, y, width, height))."
        ) from error
    fitted = open_photo(opened, Regions(region_names([name for name, *_ in fields]), boxes)).regions
    if len(fitted) == len(fields):  # none was dropped
        fitted = replace(fitted, scores=tuple(score for *_, score in fields))
    return replace(opened, regions=fitted, boxed=True)


def _region_fields(region: Any) -> tuple[str, Any, float | None]:
    if isinstance(region, Mapping):
        name, box, score = region["name"], region["box"], region.get("score")
    else:
        name, box, score = region[0], region[1], getattr(region, "score", None)
    return name, box, None if score is None else float(score)


def query(about: Photo, question: str, choices: Sequence[str] = ()) -> Query:
    """A question may end in its choices, as in `What place is this? [street|other]`."""
    question, trailing = split_choices(clean_question(text(question, "question")))
    offered = tuple(dict.fromkeys(_texts(choices, "choice", MAX_CHOICES) + trailing))
    if len(offered) == 1:
        raise LookwhereError("One choice leaves nothing to choose. Give two or more, or none.")
    return Query(about, text(question, "question"), offered)


def dataset(
    data: PathLike | DataFrame,
    settings: DataSettings,
    photos_folder: PathLike | None = None,
    **needs: bool,
) -> Dataset:
    folder = optional_path(photos_folder, "photos")
    found = read(as_source(data), settings, photos_folder=folder, **needs)
    for problem in found.problems:
        log.warning(problem)
    return found


def questions(found: Dataset, split: str | None, answered: bool = False) -> list[Question]:
    if split not in (None, "all", *SPLITS):
        raise LookwhereError(f"There is no split {split!r}. Use {', '.join(SPLITS)} or all.")
    chosen = found.split(None if split == "all" else split)
    chosen = [question for question in chosen if not answered or question.answer is not None]
    if not chosen:
        kind = "answered question" if answered else "question"
        raise LookwhereError(
            f"{found.root} has no {kind} in {split or 'any split'}. "
            f"Try --split {split_to_advise(found, answered)}."
        )
    return chosen
