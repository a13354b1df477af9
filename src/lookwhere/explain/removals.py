"""What the model answers when a part of the photo is taken away."""

from dataclasses import dataclass, replace
from math import ceil

from lookwhere.answering.answer import Answer, Answerer
from lookwhere.core.records import Query
from lookwhere.explain.display import (
    FAINT,
    Display,
    asked_about,
    by_regions,
    quoted,
    shortened,
    verdict,
)
from lookwhere.structure.kinds import kind_of

TAKEN_BOXES = 3
TAKEN_CELLS = (0.1, 0.25)  # shares of a grid
LONGEST_VERDICT = 60  # letters

Groups = dict[frozenset[int], str]  # places among an answer's regions, and what to call them


@dataclass(frozen=True)
class Removal:
    label: str  # of what was taken away
    answer: Answer
    changed: bool

    @property
    def verdict(self) -> str:
        return shortened(verdict(self.answer), LONGEST_VERDICT)


def removals(model: Answerer, answer: Answer, display: Display) -> list[Removal]:
    """Without the text read, the things asked about or a network's heaviest boxes; then blind."""
    query = answer.scene.query
    if answer.views and kind_of(query.text) in ("description", "transcript"):
        return []  # nothing in particular is asked about
    groups = {frozenset(quoted(answer, "text")): "the text quoted"}
    groups |= {frozenset(places): f"the {thing}" for thing, places in asked_about(answer).items()}
    if by_regions(answer):
        groups = _heaviest(answer, display) | groups
    queries = [(label, _without(answer, places)) for places, label in groups.items() if places]
    queries.append(("the photo", replace(query, hidden=answer.scene.photo.all_but(()))))

    answers = model.answer([changed for _, changed in queries])
    answers = [replace(after, min_confidence=answer.min_confidence) for after in answers]
    return [
        Removal(label, after, changed=after.answer != answer.answer)
        for (label, _), after in zip(queries, answers, strict=True)
    ]


def _without(answer: Answer, places: frozenset[int]) -> Query:
    scene, regions = answer.scene, answer.regions
    query, taken = scene.query, [regions[place] for place in sorted(places)]
    if not by_regions(answer):
        return replace(query, erased=(*query.erased, *(region.box for region in taken)))
    # A crowded photo's unseen regions must not step into the freed places.
    unseen = query.hidden | scene.photo.all_but(scene.kept)
    return replace(query, hidden=unseen | {region.number for region in taken})


def _heaviest(answer: Answer, display: Display) -> Groups:
    """The heaviest box, then the heaviest few. Of a grid, the heaviest cells."""
    places = {number: place for place, number in enumerate(answer.scene.kept)}
    boxes = [mark for mark in display.regions if mark.number and mark.weight >= FAINT]
    counts = [1, TAKEN_BOXES]
    if display.cells:
        counts = [ceil(len(answer.scene.names) * share) for share in TAKEN_CELLS]
    groups = {}
    for marks in (boxes[:count] for count in counts):
        label = ", ".join(mark.label for mark in marks)
        if display.cells and len(marks) > 1:
            label = f"the top {len(marks)} cells"
        groups[frozenset(places[mark.number] for mark in marks)] = label
    return groups
