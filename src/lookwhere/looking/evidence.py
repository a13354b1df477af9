"""What an answer rests on: its regions, links and views, and sentences that say so."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lookwhere.answering.answer import Evidence
from lookwhere.core.records import Regions
from lookwhere.core.structure import Keyword, Link, Structure
from lookwhere.engines.cached import Heatmap
from lookwhere.looking.observer import Observation
from lookwhere.looking.reading import PhotoText
from lookwhere.looking.things import likeliest_count, only_thing
from lookwhere.looking.views import by_region
from lookwhere.scenes.scene import Scene
from lookwhere.structure.kinds import Kind
from lookwhere.vision.detector import Instances

QUOTED_ROWS = 3
DOUBTFUL = 0.5  # a box that is less likely than this to be right
ACROSS, DOWN = ("left", "", "right"), ("top", "", "bottom")


@dataclass(frozen=True)
class Grounds:
    scene: Scene  # with the boxes that were counted and the lines that were read
    links: tuple[Link, ...]  # those of the scene's that took part
    evidence: tuple[Evidence, ...]
    read: tuple[int, ...] = ()  # the places of the lines that hold the answer

    def weights(self, heatmaps: Sequence[Heatmap | None]) -> np.ndarray:
        """Attention, shared among the regions that took part and the rest of the photo.

        Without a heatmap, those regions share the weight evenly.
        """
        places = sorted({0, *(link.region for link in self.links), *self.read})
        boxes, weights = self.scene.boxes[places], np.zeros(len(self.scene.kept), np.float32)
        shares = [by_region(*heatmap, boxes) for heatmap in heatmaps if heatmap]
        weights[places] = np.mean(shares, 0) if shares else 1 / len(places)
        return weights


def grounds_of(seen: Observation, answer: str, absent: bool) -> Grounds:
    scene, request = seen.scene, seen.first.request
    if absent and seen.presence:
        thing, score = seen.presence.thing, seen.presence.score
        best = f" The detector's best guess scored {score:.2f}." * (score >= 0.005)
        evidence = Evidence("absence", f"Found no {thing}.{best}")
        return Grounds(_without(scene, thing), (), (evidence,))

    zoomed = seen.second or seen.close_up in request.views
    grounds = Grounds(scene, scene.structure.links if request.masked else (), ())
    if zoomed and not request.masked:
        grounds = Grounds(scene, seen.zoom_links, ())
    elif seen.colours is not None and not request.masked:  # its box's pixels were weighed
        grounds = Grounds(scene, scene.subject_links, ())
    if seen.instances and (only := only_thing(scene.structure.parse)):
        number = {"yes": "1", "no": "0"}.get(answer, answer)
        if number.isdecimal():
            grounds = counted(scene, seen.kind, only, seen.instances, int(number))
    elif seen.kind == "place" and (things := scene.structure.parse.things):
        grounds = _located(scene, things[0]) or grounds
    return (
        _with_text(grounds, seen.text, answer, seen.kind == "transcript") if seen.text else grounds
    )


def counted(scene: Scene, asked: Kind, thing: str, found: Instances, number: int) -> Grounds:
    """The thing's boxes become the surest so many, so that the answer and the picture agree."""
    surest = found.regions.take(range(min(number, len(found.regions))))
    scene, keywords = _without(scene, thing), scene.structure.parse.keywords
    first = len(scene.kept)
    links = tuple(
        Link(keyword, first + place, 1.0, "string")
        for keyword in range(len(keywords))
        if f" {thing}".endswith(f" {keywords[keyword].text}")
        for place in range(len(surest))
    )
    kind = "absence" if not number else "location" if asked == "existence" else "count"
    evidence = Evidence(kind, _count_sentence(kind, thing, found, number), _boxes(surest.boxes))
    return Grounds(_extended(scene, surest, links), links, (evidence,))


def _count_sentence(kind: str, thing: str, found: Instances, number: int) -> str:
    """It says where the boxes are weak, or would have given another answer by themselves."""
    boxed = min(number, len(found.regions))
    doubtful = int((found.probabilities[:boxed] < DOUBTFUL).sum())
    if kind == "location":
        if not boxed:
            return f"The model sees {thing}, but no box does."
        return f"Found the {thing}{', though its box is doubtful' * doubtful}."
    sentence = f"Found no {thing}."
    if kind == "count":
        sentence = f"Boxes of {thing}: {boxed}{f', {doubtful} of them doubtful' * bool(doubtful)}."
    if boxed < number:
        return f"{sentence} The model sees {number}."
    likeliest = likeliest_count(found)
    return sentence + f" The boxes alone would give {likeliest}." * (likeliest > number)


def _located(scene: Scene, thing: str) -> Grounds | None:
    if not (links := scene.surest_links(thing)):
        return None
    boxes = scene.boxes[[link.region for link in links]]
    centre = (boxes[:, :2] + boxes[:, 2:] / 2).mean(0) / [scene.photo.width, scene.photo.height]
    column, row = (3 * centre).astype(int).clip(0, 2)
    place = f"{DOWN[row]} {ACROSS[column]}".strip() or "centre"
    sentence = f"The box of the {thing} is at the {place} of the photo."
    return Grounds(scene, links, (Evidence("location", sentence, _boxes(boxes)),))


def _with_text(grounds: Grounds, text: PhotoText, answer: str, everything: bool) -> Grounds:
    if not (everything or text.bears_on_question):
        return grounds
    scene, first = grounds.scene, len(grounds.scene.kept)
    # A word that names no thing, such as "total", becomes a keyword by linking a line.
    parse, keywords, links = scene.structure.parse, list(scene.structure.parse.keywords), []
    for place, line, score in text.links:
        if not any(place in keyword.words for keyword in keywords):
            keywords.append(Keyword(parse.words[place], (place,)))
        number = next(n for n, keyword in enumerate(keywords) if place in keyword.words)
        links.append(Link(number, first + line, score, "string"))
    structure = replace(scene.structure, parse=replace(parse, keywords=tuple(keywords)))
    scene = _extended(replace(scene, structure=structure), text.lines, links)

    rows = list(range(len(text.rows))) if everything else text.rows_with(answer)
    shown = [row for row in rows if row in text.shown_rows] or rows
    evidence = [
        Evidence("text", f"Read “{text.row_texts[row]}”.", _boxes(text.lines.boxes[text.rows[row]]))
        for row in (rows if everything else shown[:QUOTED_ROWS])
    ]
    read = tuple(first + line for row in rows for line in text.rows[row])
    return Grounds(scene, (*grounds.links, *links), (*grounds.evidence, *evidence), read)


def _without(scene: Scene, thing: str) -> Scene:
    """Without the regions that the thing links."""
    words, keywords = thing.split(), scene.structure.parse.keywords
    dropped = {
        link.region
        for link in scene.structure.links
        if keywords[link.keyword].text.split()[-1] == words[-1]
    }
    return scene.keeping([place for place in range(1, len(scene.kept)) if place not in dropped])


def _extended(scene: Scene, regions: Regions, links: Sequence[Link]) -> Scene:
    first, structure = len(scene.photo.regions) + 1, scene.structure
    earlier = [link for link in structure.links if link.region or not links]
    return replace(
        scene,
        photo=replace(scene.photo, regions=scene.photo.regions + regions),
        kept=(*scene.kept, *range(first, first + len(regions))),
        names=scene.names + regions.names,
        structure=Structure(structure.parse, (*earlier, *links), structure.related),
    )


def _boxes(boxes: np.ndarray) -> tuple[tuple[float, ...], ...]:
    return tuple(map(tuple, boxes.astype(float).round(2).tolist()))
