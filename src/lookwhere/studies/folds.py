"""The data of a study's runs: the data set's own splits, or folds by photo."""

from dataclasses import dataclass, replace
from functools import cached_property

from lookwhere.core.cache import digest
from lookwhere.core.errors import LookwhereError
from lookwhere.core.records import Dataset, Question

VAL = 0.15  # of the photos outside a fold


@dataclass(frozen=True, eq=False)
class Fold:
    dataset: Dataset

    @cached_property
    def test(self) -> list[Question]:
        return [question for question in self.dataset.split("test") if question.answer is not None]

    @cached_property
    def fingerprint(self) -> str:
        return self.dataset.fingerprint(self.dataset.questions)


def folds_of(dataset: Dataset, count: int) -> list[Fold]:
    """With several, each photo is tested once, and its copies and its group stay with it."""
    if count == 1:
        if not (fold := Fold(dataset)).test:
            raise LookwhereError(
                f"{dataset.root} has no answered question in the test split. Pass --folds 5, or "
                "set resplit = true under [data]."
            )
        return [fold]

    questions = [question for question in dataset.questions if question.answer is not None]
    contents = {q.photo: q.photo for q in questions}
    contents |= {name: dataset.photos[name].digest for name in contents if name in dataset.photos}
    first: dict[str, str] = {}
    for question in sorted(questions, key=lambda question: contents[question.photo]):
        content = contents[question.photo]
        contents[question.photo] = first.setdefault(question.family or content, content)
    photos = sorted(set(contents.values()), key=digest)
    if len(photos) < 2 * count:
        raise LookwhereError(
            f"{dataset.root} has {len(photos)} photos, too few for {count} folds. Lower --folds."
        )
    folds = []
    for number in range(count):
        start, end = (len(photos) * edge // count for edge in (number, number + 1))
        others = photos[end:] + photos[:start]
        splits = dict.fromkeys(others[: max(round(VAL * len(others)), 1)], "val")
        splits |= dict.fromkeys(photos[start:end], "test")
        moved = [replace(q, split=splits.get(contents[q.photo], "train")) for q in questions]
        folds.append(Fold(replace(dataset, questions=moved)))
    return folds
