"""The shipped table of visible things: their singulars, their senses and what they are kinds of."""

import gzip
import json
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

TABLE = Path(__file__).with_name("wordnet.json.gz")
ENDINGS = {"s": "", "ies": "y", "men": "man", "ves": "f"}
ENDINGS |= {f"{end}es": end for end in ("s", "x", "z", "o", "ch", "sh")}
# Not several of their singular: glasses are worn, and a glass is drunk from.
PAIRS = frozenset(
    {"glasses", "sunglasses", "eyeglasses", "shorts", "pants", "trunks", "fries", "chaps"}
)


@cache
def _table() -> dict[str, Any]:
    table: dict[str, Any] = json.loads(gzip.decompress(TABLE.read_bytes()))
    return table


def spelling(term: str) -> str:
    """One form for "hot dog", "hot-dog" and "hotdog"."""
    return re.sub(r"[\W_]", "", term)


@cache
def lemma(term: str) -> str:
    """The spelling of a lower-case noun or compound in the singular."""
    nouns, whole = _table()["senses"], spelling(term)
    if whole in PAIRS or whole.endswith("ss"):
        return whole
    front, _, last = term.rpartition(" ")
    forms = [whole.removesuffix(end) + ENDINGS[end] for end in ENDINGS if whole.endswith(end)]
    if last in _table()["singulars"]:
        forms.insert(0, spelling(front + _table()["singulars"][last]))
    if last.endswith(("us", "is", "as")) and nouns.get(whole):  # "bus" and "gas" are no plurals
        return whole
    forms.append(whole)
    return next((form for form in forms if form in nouns), forms[0])


def singular(phrase: str) -> str:
    """A lower-case noun phrase in the singular, with its spaces and hyphens."""
    front = re.sub(r"[^\W_]+$", "", phrase)
    is_compound = is_noun(phrase) and lemma(phrase).startswith(spelling(front))
    head = lemma(phrase)[len(spelling(front)) :] if is_compound else lemma(phrase[len(front) :])
    return front + {"people": "person"}.get(head, head)


def is_noun(term: str) -> bool:
    return lemma(term) in _table()["senses"]


@cache
def senses(term: str) -> tuple[int, ...]:
    """What a term can mean in a photo, likeliest first: nothing, if it is abstract or unknown."""
    return tuple(_table()["senses"].get(lemma(term), ()))


@cache
def wider(term: str) -> frozenset[int]:
    """A term's senses, and all that they are kinds of."""
    return _with_ancestors(senses(term))


def _with_ancestors(start: Iterable[int]) -> frozenset[int]:
    found, level = set[int](), set(start)
    while level:
        found |= level
        level = {parent for sense in level for parent in _table()["parents"][sense]} - found
    return frozenset(found)


def is_a(term: str, kind: str) -> bool:
    return not wider(term).isdisjoint(senses(kind))


def is_usually_a(term: str, kind: str) -> bool:
    """By the likeliest sense of each. No one who asks about animals means people too."""
    above = _with_ancestors(senses(term)[:1])
    is_person = not above.isdisjoint(senses("person")[:1])
    return not above.isdisjoint(senses(kind)[:1]) and is_person == is_a(kind, "person")


def categories(term: str) -> set[str]:
    """Such as "animal", "artifact" and "food"."""
    return {_table()["categories"][sense] for sense in senses(term)}
