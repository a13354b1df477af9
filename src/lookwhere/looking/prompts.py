"""How a question is put to a model, and how its replies are read."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from string import ascii_uppercase

from lookwhere.core.settings import LookingSettings
from lookwhere.data.answers import DIGITS, normalise
from lookwhere.engines.protocol import SHORT_ANSWER, Reply, Request, Word
from lookwhere.engines.view import View
from lookwhere.looking.views import pixel_corners
from lookwhere.scenes.scene import Scene
from lookwhere.structure.kinds import YES_OR_NO, Kind

LONGEST_LIST = 1500  # bytes of listed choices
LONG_ANSWER = 256  # tokens
IN_SENTENCES = "Answer in a few sentences."
CUT = "…"  # ends an answer that reached its limit
# A choice such as "All of the above" or "Both A and B" depends on the others' order.
REFERS_TO_CHOICES = re.compile(
    r"(?i:\b(above|below|these|those|the (options|choices|others))\W*$|^(both|neither|all|none)$)"
    r"|\b[A-Z](,| and| or| nor| &) [A-Z]\b"
)


@dataclass(frozen=True)
class Prompt:
    question: str
    kind: Kind
    choices: tuple[str, ...]
    settings: LookingSettings
    chats: bool  # the engine follows instructions

    @property
    def choices_stand_alone(self) -> bool:
        return not any(map(REFERS_TO_CHOICES.search, self.choices))

    @cached_property
    def letters(self) -> dict[str, str]:
        """Each choice's letter, if they are few enough to list. Sorting undoes their order."""
        choices = list(dict.fromkeys(self.choices))
        if self.choices_stand_alone:
            choices.sort()
        few = (
            len(choices) <= len(ascii_uppercase) and len("".join(choices).encode()) <= LONGEST_LIST
        )
        return dict(zip(choices, ascii_uppercase, strict=False)) if few and self.chats else {}

    @property
    def closed_answers(self) -> tuple[str, ...]:
        """All the answers that the question allows, or none if it is open."""
        return self.choices or (("yes", "no") if self.kind in YES_OR_NO else ())

    def text(self, photo_text: str = "") -> tuple[str, int]:
        """What the model is told, and where the question begins in that."""
        if not self.chats:
            return self.question, 0
        before = f"Text in the photo:\n{photo_text}\n\n" if photo_text else ""
        if self.letters:
            listed = "".join(f"{letter}. {choice}\n" for choice, letter in self.letters.items())
            before, after = f"{before}Question: ", f"\nChoices:\n{listed}Answer with the letter."
        elif self.kind in YES_OR_NO and not self.choices:
            after = f" {self.settings.yes_or_no}"
        else:
            after = f"\n{IN_SENTENCES if self.kind == 'description' else self.settings.brief}"
        return before + self.question + after, len(before)

    def request(self, views: Sequence[View], photo_text: str = "") -> Request:
        limit = LONG_ANSWER if self.kind == "description" else SHORT_ANSWER
        return Request(tuple(views), self.text(photo_text)[0], limit)

    def words(self, scene: Scene, photo_text: str = "") -> dict[int, Word]:
        """The question's words by their place in the parse, each with the boxes that it links."""
        parse, offset = scene.structure.parse, self.text(photo_text)[1]
        words, end = {}, 0
        for place, word in enumerate(parse.words):
            if (start := self.question.lower().find(word, end)) >= 0:
                end = start + len(word)
                links = scene.structure.links
                regions = [k.region for k in links if place in parse.keywords[k.keyword].words]
                linked = pixel_corners(scene.boxes[regions], scene)
                words[place] = Word(offset + start, offset + end, linked)
        return words

    def replies(self, answer: str) -> tuple[str, ...]:
        """The ways in which a model would give this answer, the usual one first."""
        by_spelling = {normalise(choice): letter for choice, letter in self.letters.items()}
        letter = self.letters.get(answer) or by_spelling.get(normalise(answer))
        return (f"Answer: {letter}", letter) if letter else (answer,)

    def answer(self, reply: Reply) -> str | None:
        """The answer that a reply gives, or None if it gives none that the question allows."""
        text = re.sub(r"^(the )?answer( is)?:\s*", "", reply.text.replace("**", ""), flags=re.I)
        if self.kind == "description":
            return text + CUT * reply.cut
        if not self.closed_answers:
            return plain(text) + CUT * reply.cut if text.strip(". ") else None
        allowed = {normalise(answer): answer for answer in self.closed_answers}
        by_letter = {letter: choice for choice, letter in self.letters.items()}
        letter = re.match(r"\(?([A-Z])(\W*$|[.):])", text)
        if letter and letter[1] in by_letter:
            return by_letter[letter[1]]
        said = f"{normalise(text)} "
        begun = [spelling for spelling in allowed if said.startswith(f"{spelling} ")]
        return allowed[max(begun, key=len)] if begun else None


def plain(text: str) -> str:
    """As people write answers: "red" and "2", but "STOP", "New York" and "U.S."."""
    if not re.search(r"(\b\w\.){2}$", text):
        text = text.rstrip(".,") or text
    lowered = text.lower() if len(text) > 1 and text[1:] == text[1:].lower() else text
    return DIGITS.get(lowered, lowered)
