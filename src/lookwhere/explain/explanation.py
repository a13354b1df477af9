"""Why an answer was given: where the model looked, and what it says without those regions."""

from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path

from PIL.Image import Image

from lookwhere.answering.answer import Answer, Answerer
from lookwhere.core.files import write_text
from lookwhere.explain.formats import check_format
from lookwhere.explain.pages import render
from lookwhere.explain.shading import reduced, shaded
from lookwhere.explain.view import FAINT, Mark, View, verdict, view_of

TAKEN_BOXES = 3
TAKEN_CELLS = (0.1, 0.25)  # shares of a grid


@dataclass(frozen=True)
class Removal:
    regions: list[Mark]
    label: str
    answer: Answer  # without those regions
    changed: bool

    @property
    def verdict(self) -> str:
        return verdict(self.answer)


@dataclass(frozen=True)
class Explanation:
    answer: Answer
    view: View
    picture: Image  # the photo, shaded
    removals: list[Removal]

    @property
    def legend(self) -> str:
        if self.view.cells:
            return "The hotter a cell, the more weight the model gave it."
        if len(self.view.regions) == 1:
            return "The model saw the photo as a whole, with no boxes."
        return "The brighter a region, the more weight the model gave it."


def explain(model: Answerer, answer: Answer) -> Explanation:
    """The answer is not computed again, so explaining it cannot change it."""
    view = view_of(answer)
    picture = shaded(reduced(answer.scene.photo), answer)
    return Explanation(answer, view, picture, _removals(model, answer, view))


def write_explanation(path: Path, explanation: Explanation) -> None:
    check_format(path)
    if path.suffix.lower() == ".html":
        write_text(path, document(explanation))
        return

    from lookwhere.explain.picture import write_picture

    write_picture(path, explanation)


def document(explanation: Explanation) -> str:
    return render("explanation.html", explanation=explanation)


def fragment(explanation: Explanation) -> str:
    """HTML for a notebook's cell. Its styles reach nothing outside it."""
    return render("fragment.html", explanation=explanation)


def _removals(model: Answerer, answer: Answer, view: View) -> list[Removal]:
    scene, groups = answer.scene, _heaviest(view)
    # A crowded photo's unseen regions must not step into the freed places.
    unseen = scene.query.hidden | scene.photo.all_but(scene.kept)
    hidden = [unseen | {mark.number for mark in group} for group in groups]
    answers = model.answer([replace(scene.query, hidden=numbers) for numbers in hidden])
    answers = [replace(after, min_confidence=answer.min_confidence) for after in answers]
    return [
        Removal(group, _label(group, view), after, changed=after.answer != answer.answer)
        for group, after in zip(groups, answers, strict=True)
    ]


def _heaviest(view: View) -> list[list[Mark]]:
    """The heaviest region, then the heaviest few boxes. Of a grid, the heaviest cells."""
    heavy = [mark for mark in view.regions if mark.weight >= FAINT] or view.regions
    boxes = [mark for mark in heavy if mark.number]
    first, second = heavy[:1], boxes[:TAKEN_BOXES]
    if view.cells and boxes:
        first, second = (boxes[: ceil(len(view.regions) * share)] for share in TAKEN_CELLS)
    return [first] if second in ([], first) else [first, second]


def _label(group: list[Mark], view: View) -> str:
    if view.cells and len(group) > 1:
        return f"the top {len(group)} cells"
    return ", ".join(mark.label for mark in group)
