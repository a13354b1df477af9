"""Which photos are still to be asked which questions."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lookwhere.core.errors import LookwhereError
from lookwhere.data.finder import Finder, file_of, page_name, photo_files
from lookwhere.data.guesses import MAX_QUESTIONS, SheetQuestion
from lookwhere.data.photos import page_count
from lookwhere.data.problems import Fault, Problems
from lookwhere.data.sheets import EMPTY, Sheet
from lookwhere.survey.changes import needs_answer

Questions = tuple[SheetQuestion, ...]

GONE = Fault(
    "Photos of the sheet that are not in the folder",
    "Their rows are kept as they are. If they have moved, give the folder that holds them now.",
)
CHANGED = Fault(
    "Photos that differ from those that the sheet was made from",
    "Their answers are kept. Add --refresh to ask again, or give other photos another sheet.",
)
UNSPELLABLE = Fault("Files whose names are not valid Unicode", "They are left out. Rename them.")


class Task(NamedTuple):
    image: str  # as the sheet calls it
    path: Path  # which may end in a page
    questions: Questions


class Names:
    """Held as one run of bytes, without the overhead of a string for each."""

    def __init__(self, names: Sequence[str]) -> None:
        self._packed, self._count = "\0".join(names).encode(), len(names)

    def __iter__(self) -> Iterator[str]:
        return (name[0].decode() for name in re.finditer(rb"[^\0]+", self._packed))

    def __len__(self) -> int:
        return self._count


@dataclass
class Plan:
    folder: Path
    questions: Questions
    names: Names  # of all the folder's photos and pages
    known: dict[str, tuple[str, Questions]] = field(default_factory=dict)  # those with a row

    def __iter__(self) -> Iterator[Task]:
        for name in self.names:
            image, questions = self.known.get(name, (name, self.questions))
            if questions:
                yield Task(image, self.folder / name, questions)

    def __len__(self) -> int:
        return len(self.names) - sum(not questions for _, questions in self.known.values())


def list_photos(photos: Path, problems: Problems) -> tuple[Path, Names]:
    """The folder, and the name of each photo and each page in it. `photos` may be one file."""
    if not photos.exists():
        raise LookwhereError(f"There is no folder {photos}. Give the one with the photos.")
    folder, names = photos if photos.is_dir() else photos.parent, []
    for file in photo_files(photos) if photos.is_dir() else [photos.name]:
        if (spelt := file.encode(errors="replace").decode()) != file:
            problems.add(UNSPELLABLE, spelt)
            continue
        pages = 1
        if file.lower().endswith(".pdf"):
            with suppress(LookwhereError):  # its row will say what is wrong with it
                pages = max(page_count(folder / file), 1)
        names += [page_name(file, page) for page in range(1, pages + 1)]
    if not names:
        raise problems.refusal(f"{photos} holds no photo. Give the folder with the photos.")
    return folder, Names(names)


def file_size(path: Path) -> int | None:
    with suppress(OSError):
        return Path(file_of(str(path))).stat().st_size
    return None


def all_questions(sheet: Sheet | None, given: Sequence[SheetQuestion]) -> Questions:
    """The sheet's, then the new ones. A column that a person fills in is theirs, unless given."""
    wanted = {question.key for question in given}
    questions, theirs = {}, set()
    if sheet:
        added = {q for q in sheet.questions if q not in sheet.asked and q.key not in wanted}
        if added and sheet.asked:  # without any guesses, whose a column is cannot be told
            theirs = {question for row in sheet for question in added if row.cells[question].text}
        theirs |= {q for q in added if sheet.questions[q] in sheet.table.with_formulas}
        questions = {q.key: q for q in sheet.questions if q not in theirs}
    for question in given:
        questions.setdefault(question.key, question)
    if len(questions) > MAX_QUESTIONS:
        raise LookwhereError(f"A sheet takes {MAX_QUESTIONS} questions. Put the rest in another.")
    return tuple(questions.values())


def subtract_sheet(plan: Plan, sheet: Sheet, refresh: bool, problems: Problems) -> None:
    """Leave in the plan only what the sheet lacks."""
    find = Finder(list(plan.names))
    present = set(find.names)
    shared: dict[Questions, Questions] = {}  # most rows lack the same questions
    for row in sheet:
        if not row.image:
            continue
        name = find(row.image)
        size = row.guesses.size if row.guesses else None
        differs = name in present and size not in (None, file_size(plan.folder / name))
        if name not in present or (name != row.image and (differs or name in plan.known)):
            problems.add(GONE, f"row {row.number}: {row.image}")
            continue
        missing = tuple(
            question
            for question in plan.questions
            if needs_answer(row.cells.get(question, EMPTY), row.checked, refresh)
        )
        if differs and not refresh and len(missing) < len(plan.questions):
            problems.add(CHANGED, f"row {row.number}: {row.image}")
        plan.known[name] = row.image, shared.setdefault(missing, missing)
