"""A survey as the command and `Model.survey` run it."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from lookwhere.app import inputs
from lookwhere.core import launch
from lookwhere.core.errors import LookwhereError
from lookwhere.data.guesses import MAX_QUESTIONS, SheetQuestion
from lookwhere.data.problems import reading
from lookwhere.data.retyping import CONTROLS
from lookwhere.data.sheets import CONFIDENCE, KNOWN, OWN_COLUMNS
from lookwhere.data.tables import heading_key
from lookwhere.survey.run import Ask, Summary, carry_out, make_plan
from lookwhere.survey.sheet_file import SheetFile

if TYPE_CHECKING:
    from lookwhere.app.model import Model


def read_questions(path: Path) -> list[str]:
    """One a line. Empty lines, and lines that start with #, are passed over."""
    with reading(path, "a list of questions"):
        lines = [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines()]
    if not (questions := [line for line in lines if line and not line.startswith("#")]):
        raise LookwhereError(f"{path} holds no question. Write one on each line.")
    return questions


def checked_questions(headings: str | Iterable[str]) -> list[SheetQuestion]:
    questions: dict[str, SheetQuestion] = {}
    for heading in [headings] if isinstance(headings, str) else headings:
        question = SheetQuestion.of(CONTROLS.sub(" ", inputs.text(heading, "question")))
        name = heading_key(heading)
        if len(question.choices) < 2 and name.endswith("]") and "[" in name:
            raise LookwhereError(
                f"{heading!r} has fewer than two choices. Write two or more, as in [a|b], or none."
            )
        if question.key in questions:
            raise LookwhereError(f"The question {heading!r} is given twice. Give it once.")
        if not question.text or name in (*KNOWN, *OWN_COLUMNS) or name.startswith(CONFIDENCE):
            raise LookwhereError(f"{heading!r} cannot head a column. Write it as a question.")
        questions[question.key] = question
        if len(questions) > MAX_QUESTIONS:
            break  # the plan refuses it
    return list(questions.values())


def survey_into(
    model: Model,
    photos: Path,
    questions: str | Iterable[str],
    out: Path,
    *,
    doubt: float,
    refresh: bool,
    shared: bool,
) -> Summary | None:
    """None in the processes that only help. With nothing to ask, no model is opened."""
    given = checked_questions(questions)
    inputs.check_confidence(doubt, "doubt")

    @cache
    def asker() -> Ask:
        from lookwhere.survey.asking import Asker

        return Asker(model.answerer, out, doubt, refresh)

    def remembered() -> list[SheetQuestion]:
        return [SheetQuestion.of(heading) for heading in model.questions]

    def run(ask: Ask, processes: int = 1) -> Summary:
        file = SheetFile(out)
        plan = make_plan(file, photos, given, remembered, refresh)
        if plan:
            model.check_choices([choice for q in plan.questions for choice in q.choices])
        return carry_out(plan, file, ask, processes)

    if not (shared and launch.launched()):
        return run(lambda tasks: asker()(tasks))

    from lookwhere.survey.sharing import SharedAsker

    with model.answerer.running():
        team = SharedAsker(asker())
        if not team.processes.is_main:
            team.help()
            return None
        summary = run(team, team.processes.count)
        team.dismiss()
        return summary
