"""Samples and folds of questions that keep a photo's questions together."""

from collections.abc import Iterable, Sequence

import numpy as np

from lookwhere.core.cache import digest
from lookwhere.core.records import Question

FOLDS = 5


def family_of(question: Question) -> str:
    return question.family or question.photo


def fold_numbers(questions: Sequence[Question]) -> np.ndarray:
    """Each question's fold. A photo, its copies and its group share one."""
    families = [family_of(question) for question in questions]
    folds = folds_by_family(families)
    return np.array([folds[family] for family in families])


def folds_by_family(families: Iterable[str]) -> dict[str, int]:
    return {family: place % FOLDS for place, family in enumerate(sorted(set(families), key=digest))}


def sample(questions: Sequence[Question], most: int) -> list[Question]:
    """Whole photos, whose questions share their work, from all through the questions."""
    places = {photo: digest(photo) for photo in {question.photo for question in questions}}
    return sorted(questions, key=lambda question: places[question.photo])[:most]
