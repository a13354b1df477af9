"""Gathering all that bears on a question: looks at its views, the photo's text, and boxes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np
from cachetools import LRUCache

from lookwhere.core.records import Regions
from lookwhere.core.structure import Link
from lookwhere.data.answers import normalise
from lookwhere.engines.cached import CachedEngine
from lookwhere.engines.view import View
from lookwhere.looking import looks, things, views
from lookwhere.looking.looks import Look
from lookwhere.looking.matching import Matcher
from lookwhere.looking.prompts import Prompt
from lookwhere.looking.reading import PhotoText, names_text
from lookwhere.looking.text_finder import TextFinder
from lookwhere.scenes.maker import SceneMaker
from lookwhere.scenes.scene import Scene
from lookwhere.structure.kinds import Kind, kind_of
from lookwhere.vision.detector import Instances

PLAUSIBLE = np.log(0.02)  # one look's answer is scored in the other if it is at least this likely
SURELY_THERE = 0.25  # a detector's score from which no one needs to ask
LIKELY_COUNT = 0.1  # the boxes' probability from which a count is a candidate
REMEMBERED = 64  # close-ups


@dataclass
class Presence:
    """Whether a thing that the question takes for granted is there."""

    thing: str
    score: float  # of its best box; 0 if it has none
    looks: list[Look]  # at the whole photo, then at that box


@dataclass
class Observation:
    scene: Scene
    first: Look  # at the whole photo
    close_up: View | None
    zoom_links: tuple[Link, ...]
    text: PhotoText | None = None
    second: Look | None = None  # at the close-up
    instances: Instances | None = None  # of the thing that is counted or asked after
    presence: Presence | None = None
    colours: np.ndarray | None = None  # of the thing whose colour is asked, and around it
    matches: dict[str, float] = field(default_factory=dict)  # each choice's, by SigLIP
    answers: tuple[str, ...] = ()  # the candidates

    @property
    def kind(self) -> Kind:
        return self.first.prompt.kind

    @property
    def described(self) -> View | None:
        """The close-up, if the answer says what it shows. Who, where, when and why lie outside."""
        asks_what = {"what", "which"}.intersection(self.scene.structure.parse.words)
        return self.close_up if asks_what else None

    @property
    def looks(self) -> list[Look]:
        return [self.first, *filter(None, [self.second])]


class Observer:
    def __init__(self, scenes: SceneMaker, engine: CachedEngine) -> None:
        self.scenes, self.settings, self.engine = scenes, scenes.settings, engine
        self.text_finder = TextFinder(self.settings.looking)
        self.matcher = Matcher(self.settings.looking.matcher)
        self._encoded: LRUCache[str, bool] = LRUCache(REMEMBERED)  # close-ups, by key

    def plan(self, scene: Scene) -> Observation:
        """The views, the text and the first look's request. The engine is not asked yet."""
        settings, looking = self.settings, self.settings.looking
        kind = kind_of(scene.question)
        if kind in ("description", "transcript") and (scene.query.choices or not looking.sentences):
            kind = "other"
        links = views.zoom_links(scene, settings)
        reads = self.text_finder.may_read(scene, kind)
        if reads and names_text(scene.structure.parse) and not scene.query.choices:
            links = self.text_finder.with_writing(scene, links)
        close_up = views.close_up(scene, links, looking)
        text = self.text_finder.read(scene, close_up) if reads else None
        if kind == "transcript" and not (text and text.lines):
            kind = "description"
        prompt = Prompt(scene.question, kind, scene.query.choices, looking, self.engine.chats)
        photo_text = text.with_whole_photo if text and kind != "transcript" else ""
        # A long photo whose text is given needs no sharper picture.
        shown = views.whole_views(scene, settings, several=self.engine.chats and not photo_text)
        if close_up and self.engine.chats and (looking.together or settings.vlm.lora):
            shown += (close_up,)

        # A mask harms a frozen model, so only one that LoRA has adapted to it is masked.
        masked = bool(settings.vlm.lora) and "mask" in settings.guides and "w2r" in settings.graphs
        words = tuple(prompt.words(scene, photo_text).values())
        request = replace(prompt.request(shown, photo_text), words=words, masked=masked)
        first = Look(prompt, request, reads=bool(text and text.bears_on_question))
        return Observation(scene, first, close_up, links if close_up else (), text)

    def observe(
        self, scenes: Sequence[Scene], offered: Sequence[Sequence[str]]
    ) -> list[Observation]:
        """An open question's candidates include the answers that are `offered` for it."""
        observations = [self.plan(scene) for scene in scenes]
        asked = [seen for seen in observations if seen.kind != "transcript"]
        untaken = self._look_first(asked)
        for seen in asked:
            seen.instances, seen.presence = self._instances(seen), self._presence(seen)
            if seen.kind == "colour" and self.settings.looking.colours:
                seen.colours = views.subject_colours(seen.scene)
        if self.matcher.model:
            choosing = [seen for seen in asked if seen.scene.query.choices]
            # "All of the above" is no caption, and would lose to any choice that is one.
            self._match([seen for seen in choosing if seen.first.prompt.choices_stand_alone])
        checks = [look for seen in asked if seen.presence for look in seen.presence.looks]
        looks.take(self.engine, [*untaken, *checks])

        wanted = []
        for seen, others in zip(observations, offered, strict=True):
            seen.answers, scored = self._candidates(seen, others)
            wanted += [(look, scored) for look in seen.looks]
        looks.score(self.engine, wanted)
        return observations

    def _look_first(self, asked: Sequence[Observation]) -> list[Look]:
        """Take the first looks, and return the second looks that are still to be taken.

        A pass through the model costs about the same for a few more tokens. So a close-up that an
        earlier question had encoded is looked at now, before it is known to be needed.
        """
        planned = [(seen, look) for seen in asked if (look := self._second_look(seen))]
        is_early = [look.request.views[0].key in self._encoded for _, look in planned]
        early = [look for _, look in compress(planned, is_early)]
        looks.take(self.engine, [*(seen.first for seen in asked), *early])
        untaken = []
        for (seen, look), is_taken in zip(planned, is_early, strict=True):
            sure = seen.first.measured and seen.first.certainty > self.settings.looking.sure
            if sure and not (seen.text and seen.text.with_close_up):
                continue
            seen.second = look
            if not is_taken:
                untaken.append(look)
            if self.engine.scores:  # a server, which cannot, charges for every request
                self._encoded[look.request.views[0].key] = True
        return untaken

    def _match(self, observations: Sequence[Observation]) -> None:
        """Each choice, after the question, is a caption for the close-up or the whole photo."""
        wanted = [
            (
                seen.described or views.whole_views(seen.scene, self.settings, several=False)[0],
                [f"{seen.scene.question} {choice}" for choice in seen.scene.query.choices],
            )
            for seen in observations
        ]
        for seen, values in zip(observations, self.matcher.match(wanted), strict=True):
            behind = (values - values.max()).tolist()
            seen.matches = dict(zip(seen.scene.query.choices, behind, strict=True))

    def _instances(self, seen: Observation) -> Instances | None:
        thing = things.only_thing(seen.scene.structure.parse)
        if thing and seen.kind in ("count", "existence") and self.settings.looking.counts:
            return things.instances(self.scenes, seen.scene, thing)
        return None

    def _second_look(self, seen: Observation) -> Look | None:
        """None where it could not change the answer. LoRA has learned the views together."""
        if not seen.close_up or seen.kind in ("count", "description") or self.settings.vlm.lora:
            return None
        prompt, photo_text = seen.first.prompt, seen.text.with_close_up if seen.text else ""
        return Look(prompt, prompt.request([seen.close_up], photo_text), reads=seen.first.reads)

    def _presence(self, seen: Observation) -> Presence | None:
        scene, looking = seen.scene, self.settings.looking
        thing = things.presupposed(scene.structure.parse, seen.kind)
        written = seen.text and (seen.text.links or seen.text.close_lines)
        if not (looking.absence and thing and scene.shows_photo) or scene.query.choices or written:
            return None
        found = things.instances(self.scenes, scene, thing)
        boxes = found.regions if found else Regions()
        # A box that was drawn has no score, and is sure.
        score = max((boxes.score(place + 1) or 1.0 for place in range(len(boxes))), default=0.0)
        if (found and found.trusted and seen.kind == "count") or score >= SURELY_THERE:
            return None
        asked = {things.is_there(thing): views.whole_views(scene, self.settings, self.engine.chats)}
        if seen.close_up and set(seen.zoom_links) <= set(scene.links_of(thing)):
            asked[things.is_this(thing)] = (seen.close_up,)
        prompts = [Prompt(text, "existence", (), looking, self.engine.chats) for text in asked]
        checks = [Look(prompt, prompt.request(asked[prompt.question])) for prompt in prompts]
        return Presence(thing, score, checks)

    def _candidates(
        self, seen: Observation, offered: Sequence[str]
    ) -> tuple[tuple[str, ...], list[str]]:
        """All the candidates, and those of them that every look should score."""
        if seen.scene.query.choices:
            return seen.scene.query.choices, []
        if seen.kind in ("description", "transcript"):
            return tuple(seen.first.scores) or ("unknown",), []
        pairs = [pair for look in seen.looks for pair in look.scores.items()]
        pairs.sort(key=lambda pair: -pair[1])
        if seen.kind == "count" and any(answer.isdecimal() for answer, _ in pairs):
            pairs = [(a, score) for a, score in pairs if a.isdecimal() or score > PLAUSIBLE]
        said, added = [answer for answer, _ in pairs], [*offered]
        if seen.text and not seen.first.prompt.closed_answers:
            added += seen.text.possible_answers(said)
        if seen.instances and seen.kind == "count":
            chances = things.count_probabilities(seen.instances)
            likely = {int(chances.argmax()), *np.flatnonzero(chances > LIKELY_COUNT).tolist()}
            added += map(str, sorted(likely))
        # Whether there are none is weighed apart, unless training has its own view of that.
        if seen.presence and seen.kind == "count" and not offered:
            said, added = ([a for a in some if normalise(a) != "0"] for some in (said, added))
            added.append("1")
        answers = [*said, *seen.first.prompt.closed_answers, *added]
        if (text := seen.text) and seen.first.reads:  # the photo's own spelling wins
            answers.sort(key=lambda answer: not text.rows_with(answer))
        distinct: dict[str, str] = {}
        for answer in answers:
            distinct.setdefault(seen.first.key(answer), answer)
        plausible = [answer for answer, score in pairs if score > PLAUSIBLE]
        return tuple(distinct.values()) or ("unknown",), [*plausible, *added]
