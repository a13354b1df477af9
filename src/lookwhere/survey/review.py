"""A person going through a sheet's unchecked answers, the least sure first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from lookwhere.core.console import log
from lookwhere.core.errors import LookwhereError
from lookwhere.data.answers import normalise
from lookwhere.data.finder import Finder
from lookwhere.data.guesses import SheetQuestion, spelling_in
from lookwhere.data.photos import stamp
from lookwhere.data.problems import Problems
from lookwhere.data.sheets import Cell
from lookwhere.survey.changes import Reviewed, RowChange, State
from lookwhere.survey.merging import conflict
from lookwhere.survey.planning import GONE, list_photos
from lookwhere.survey.sheet_file import SheetFile


@dataclass(slots=True)
class Item:
    """One answer of the model's."""

    image: str
    question: SheetQuestion
    cell: Cell
    checked: str

    @property
    def is_open(self) -> bool:
        return bool(self.cell.text) and self.cell.label is None

    @property
    def shown(self) -> str:
        """The answer as the model spelt it, whatever a spreadsheet made of it."""
        guess = self.cell.guess
        return (guess and spelling_in(self.cell.text, guess.answer)) or self.cell.text

    @property
    def was_edited_after_review(self) -> bool:
        confirmed = self.cell.guess and self.cell.guess.confirmed
        return bool(confirmed and spelling_in(self.cell.text, confirmed) is None)

    def apply(self, change: Reviewed) -> bool:
        changed = change.applied(self.cell, self.checked)
        self.cell = changed or self.cell
        return changed is not None


class Decision(NamedTuple):
    image: str
    heading: str
    shown: str  # the answer that the person saw
    answer: str


class Review:
    """For one thread at a time. Each method first takes in what has happened to the sheet."""

    def __init__(self, sheet: Path, photos: Path) -> None:
        self.file, self._photos = SheetFile(sheet), photos
        if not self.file.is_survey():
            raise LookwhereError(f"{sheet} is no survey's sheet. Make one with `lookwhere survey`.")
        self.file.check_writable()
        self.paths: dict[str, Path] = {}  # by the name that the sheet gives a photo
        self.questions: list[SheetQuestion] = []
        self.waiting = ""  # why changes are not in the sheet yet
        self.notices: list[str] = []  # for the page, which takes them away
        self._items: dict[tuple[str, str], Item] = {}  # the least sure first
        self._history: list[tuple[str, Reviewed]] = []  # all that was done here, undoing included
        self._undoable: list[tuple[str, Reviewed]] = []
        self._stamp = ""  # of the file that the items were read from
        self._unsaved = self.file.has_unsaved
        problems = self._load(warn=True)
        if not self.paths:
            raise problems.refusal(f"None of the photos of {sheet} is in {photos}.")
        for problem in problems.found():
            log.warning(problem)
        self.sync()

    @property
    def can_undo(self) -> bool:
        return bool(self._undoable)

    def items(self, heading: str = "") -> Iterator[Item]:
        """Of one question, or of all."""
        return (item for item in self._items.values() if heading in ("", item.question.heading))

    def decide(self, decisions: Sequence[Decision]) -> None:
        """Accept or correct answers. One that was changed in the sheet meanwhile stays as it is."""
        self._take_in()
        changes = []
        for image, heading, shown, answer in decisions:
            if answer != shown:
                answer = _as_choice(SheetQuestion.of(heading), answer)
            before, after = State(shown, confirmed=False), State(answer, confirmed=True)
            changes.append((image, Reviewed(heading=heading, before=before, after=after)))
        self._undoable += self._commit(changes)

    def undo(self) -> Item | None:
        """Take back the latest decision, and give its item."""
        self._take_in()
        if not self._undoable:
            return None
        image, change = self._undoable.pop()
        return self._item(image, change) if self._commit([(image, change.undone())]) else None

    def sync(self) -> None:
        self._take_in()
        self._save()

    def _item(self, image: str, change: Reviewed) -> Item | None:
        return self._items.get((image, SheetQuestion.of(change.heading).key))

    def _commit(self, changes: list[tuple[str, Reviewed]]) -> list[tuple[str, Reviewed]]:
        applied = []
        for image, change in changes:
            item = self._item(image, change)
            if item and item.apply(change):
                applied.append((image, change))
            elif not (item and change.after.holds_in(item.cell)):
                self.notices.append(conflict(image, change, item.cell if item else None))
        self._record(applied)
        self._history += applied
        self._save()
        return applied

    def _record(self, changes: list[tuple[str, Reviewed]]) -> None:
        if not changes:
            return
        try:
            self.file.add(RowChange(image=image, cells=(change,)) for image, change in changes)
        except BaseException:
            self._stamp = ""  # the items are ahead of the disk, so they must be read again
            raise
        self._unsaved = True

    def _save(self) -> None:
        if not self._unsaved:
            return
        try:
            saved = self.file.save()
        except LookwhereError as error:
            self.waiting = str(error)
            return
        except OSError as error:  # such as a full disk
            self.waiting = f"{self.file.path} cannot be written: {error}. Mend this."
            return
        self.waiting, self._unsaved = "", False
        if saved:
            self.notices += saved.conflicts
            if not saved.has_answers and saved.before == self._stamp:
                self._stamp = saved.after

    def _take_in(self) -> None:
        """Decisions that were lost when a program saved an older copy are made again."""
        if stamp(self.file.path) == self._stamp:
            return
        try:
            self._load()
        except LookwhereError:  # it is being written, or was moved: saving will say so
            return
        states = {key: State.of(item.cell) for key, item in self._items.items()}
        for image, change in self._history:
            if (item := self._item(image, change)) and not item.was_edited_after_review:
                item.apply(change)
        self._record(
            [
                (item.image, Reviewed(heading=item.question.heading, before=before, after=after))
                for key, item in self._items.items()
                if (before := states[key]) != (after := State.of(item.cell))
            ]
        )

    def _load(self, warn: bool = False) -> Problems:
        read_at, problems = stamp(self.file.path), Problems()
        sheet = self.file.read(warn=warn)
        folder, names = list_photos(self._photos, problems)
        find, present = Finder(list(names)), set(names)
        items, paths = [], {}
        for row in sheet:
            if (name := find(row.image)) in present:
                paths[row.image] = folder / name
                cells = [(question, cell) for question, cell in row.cells.items() if cell.guess]
                items += [Item(row.image, question, cell, row.checked) for question, cell in cells]
            elif row.image:
                problems.add(GONE, f"row {row.number}: {row.image}")
        items.sort(key=lambda item: (item.cell.guess and item.cell.guess.confidence) or 0)
        self._items = {(item.image, item.question.key): item for item in items}
        self.paths, self._stamp = paths, read_at
        answered = {item.question for item in items}
        self.questions = [question for question in sheet.questions if question in answered]
        for row_change in self.file.unsaved():
            for change in row_change.cells:
                if isinstance(change, Reviewed) and (item := self._item(row_change.image, change)):
                    item.apply(change)
        return problems


def _as_choice(question: SheetQuestion, answer: str) -> str:
    if not question.choices or answer in question.choices:
        return answer
    for choice in question.choices:
        if normalise(choice) == normalise(answer):
            return choice
    raise LookwhereError(f"{answer!r} is not among the choices of {question.heading!r}. Pick one.")
