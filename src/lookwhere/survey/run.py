"""One run of `survey`: plan, ask a few photos at a time, and save as it goes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from time import monotonic
from typing import Any

from lookwhere.core.console import log, progress
from lookwhere.core.errors import LookwhereError
from lookwhere.data.guesses import SheetQuestion
from lookwhere.data.problems import Problems
from lookwhere.data.sheets import CONFIDENCE, Sheet
from lookwhere.survey import planning
from lookwhere.survey.changes import Answered, RowChange
from lookwhere.survey.merging import typed
from lookwhere.survey.planning import Plan, Task
from lookwhere.survey.sheet_file import SheetFile

BATCH_SECONDS = 10  # about what a killed run loses
MAX_BATCH = 32  # photos, for each process
SAVE_SECONDS = 30  # the least time between two saves of the sheet
WORK_PER_SAVE = 20  # a large sheet is saved less often, so that saving takes a twentieth of a run
ROW_SECONDS = 5e-4  # about what each new row adds to a save
LARGE_WORKBOOK = 5_000  # rows from which links are formulas, which take no memory to write

Ask = Callable[[Sequence[Task]], list[RowChange]]


@dataclass
class Summary:
    photos: int = 0  # in the folder
    asked: int = 0  # photos, in this run
    unreadable: int = 0
    answers: int = 0
    doubtful: int = 0

    def count(self, change: RowChange) -> None:
        guesses = [cell.guess for cell in change.cells if isinstance(cell, Answered)]
        self.asked += bool(guesses)
        self.unreadable += bool(change.surveyed and change.surveyed.problem)
        self.answers += len(guesses)
        self.doubtful += sum(guess.doubtful for guess in guesses)


def make_plan(
    file: SheetFile,
    photos: Path,
    given: Sequence[SheetQuestion],
    remembered: Callable[[], Sequence[SheetQuestion]],
    refresh: bool,
) -> Plan:
    """The `remembered` questions serve where neither the user nor the sheet has any."""
    problems = Problems()
    folder, names = planning.list_photos(photos, problems)
    file.check_writable()
    file.check_closed()
    sheet = None
    if file.is_survey():
        file.save()  # what a stopped run left
        sheet = file.read(given, warn=True)
    else:
        file.start_anew()
    questions = planning.all_questions(sheet, given) or tuple(remembered())
    if not questions:
        raise LookwhereError("There is no question to ask. Give --ask or --questions.")
    plan = Plan(folder, questions, names)
    if sheet:
        planning.subtract_sheet(plan, sheet, refresh, problems)
    if file.path.suffix.lower() == ".xlsx":
        from lookwhere.survey.formats.workbook import MAX_ROWS

        if len(names) >= MAX_ROWS:
            raise LookwhereError(f"{len(names):,} rows are too many for Excel. Write a .csv.")
        file.link_column = len(names) >= LARGE_WORKBOOK
    for problem in problems.found():
        log.warning(problem)
    return plan


def carry_out(plan: Plan, file: SheetFile, ask: Ask, processes: int = 1) -> Summary:
    """What was answered is saved however the run ends."""
    summary, saved_at, took = Summary(photos=len(plan.names)), None, 0.0
    try:
        with progress("Surveying", len(plan), "photos") as advance:
            for tasks in _batches(iter(plan), processes):
                changes = ask(tasks)
                file.add(changes, plan.questions)
                for change in changes:
                    summary.count(change)
                advance(len(tasks))
                expected = took + ROW_SECONDS * summary.asked
                pause, start = max(SAVE_SECONDS, WORK_PER_SAVE * expected), monotonic()
                if saved_at is None or start >= saved_at + pause:
                    with suppress(LookwhereError):  # the last save will say why
                        file.save()
                    saved_at = monotonic()
                    took = saved_at - start
    except BaseException:
        with suppress(LookwhereError, OSError):
            file.save()
        raise
    try:
        file.save()
    except LookwhereError as error:
        raise LookwhereError(
            f"{error} Then run the command again: its answers are kept."
        ) from error
    return summary


def _batches(tasks: Iterator[Task], processes: int) -> Iterator[list[Task]]:
    size = 1
    while batch := list(islice(tasks, size * processes)):
        start = monotonic()
        yield batch
        fitting = size * BATCH_SECONDS / max(monotonic() - start, 1e-3)
        size = max(1, min(int(fitting), 2 * size, MAX_BATCH))


def rows_of(path: Path) -> list[dict[str, Any]]:
    """Counts and confidences are numbers, and a missing one of those or of answers is None."""
    sheet = Sheet(path, Problems())
    questions = {name: question for question, name in sheet.questions.items()}

    def value(name: str, text: str) -> Any:
        if name in questions:
            return typed(questions[name], text)
        if name.startswith(CONFIDENCE):
            with suppress(ValueError):
                return float(text.replace(",", ".")) if text else None
        return text

    headings = sheet.table.headings.items()
    return [
        {heading: value(name, row.columns.get(name, "")) for name, heading in headings}
        for row in sheet
    ]
