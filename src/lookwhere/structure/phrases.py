"""Names, captions and answers as phrases. They are many and short, so no parser reads them."""

import re
from functools import lru_cache
from typing import NamedTuple

from lookwhere.structure import wordnet
from lookwhere.structure.words import AUXILIARIES, DESCRIBING, DETERMINERS, JOINING

BREAKS = AUXILIARIES - {"can"} | DETERMINERS | JOINING | {",", ";", "(", ")"}
LONGEST = 3  # words in a compound


class Phrase(NamedTuple):
    """In "red toy fire truck", the modifier is "toy", the term "fire truck", the head "truck"."""

    modifiers: tuple[str, ...]
    term: str
    head: str
    lemma: str  # of the modifiers and the term together


def split(text: str) -> list[str]:
    return re.findall(r"'s\b|[^\W_]+|[,;()]", text.lower().replace("’", "'"))


def is_compound(words: list[str]) -> bool:
    """Whether these words name one thing, as "hot dog" and "dining table" do."""
    return words[0] not in DESCRIBING and bool(wordnet.senses(" ".join(words)))


def is_action(word: str) -> bool:
    return word.endswith("ing") and wordnet.categories(word) <= {"general"}


def _phrase(words: list[str]) -> Phrase:
    words = [word for word in words[:-1] if word not in DESCRIBING] + words[-1:]
    whole, terms = wordnet.lemma(" ".join(words)), []
    head = words[-1]
    while words:
        size = next((n for n in range(LONGEST, 1, -1) if is_compound(words[-n:])), 1)
        terms.append(" ".join(words[-size:]))
        words = words[:-size]
    return Phrase(tuple(terms[:0:-1]), terms[0], head, whole)


@lru_cache(maxsize=2**18)
def phrases(text: str) -> tuple[Phrase, ...]:
    """The things that a text names, the main one first."""
    words = split(text)
    if len(words) > 1 and words[-1].isdigit() and wordnet.senses(words[-2]):
        words.pop()  # "person_2"
    runs: list[list[str]] = [[]]
    for place, word in enumerate(words):
        verb = runs[-1] and is_action(word) and not is_compound(words[place - 1 : place + 1])
        if word in BREAKS or (verb and wordnet.senses(runs[-1][-1])):
            runs.append([])
        elif word in DESCRIBING and runs[-1] and runs[-1][-1] not in DESCRIBING:
            runs.append([word])
        else:
            runs[-1].append(word)
    found = [_phrase(run) for run in runs if run]
    # In "orange and white cat", orange is no fruit.
    things = [phrase for phrase in found if phrase.term not in DESCRIBING]
    return tuple(things or (found if len(found) == 1 else ()))
