"""Which thing a question asks about, when a close look at that thing alone would answer it."""

from itertools import pairwise

from lookwhere.structure import wordnet
from lookwhere.structure.keywords import NounPhrase, Word
from lookwhere.structure.words import (
    AUXILIARIES,
    COLOUR,
    DETERMINERS,
    PHOTO,
    PROPERTIES,
    SETTINGS,
    WRITING,
)

KINDS = frozenset({"kind", "kinds", "type", "types", "sort", "sorts", "variety"})
ASKING = PROPERTIES | WRITING | {"made"}
# Any other word may be an action, a place, a count or a comparison, and needs the whole photo.
HARMLESS = ((ASKING | AUXILIARIES | PHOTO | DETERMINERS) - {"each", "every", "another", "no"}) | {
    "what",
    "which",
    "of",
    "from",
    "out",
    "it",
    "main",
    "painted",
    "wearing",
    "shown",
    "show",
}
# They pick one of several by its place or by comparison.
SINGLING = frozenset(
    {"left", "right", "top", "bottom", "middle", "front", "back", "first", "second", "third"}
    | {"last", "upper", "lower", "near", "far", "nearby", "distant", "next"}
)


def subject(words: list[Word], phrases: list[NounPhrase]) -> NounPhrase | None:
    texts = [word.text for word in words]
    things = [p for p in phrases if p.nouns and texts[p.nouns[-1]] not in ASKING]
    if not things and COLOUR.intersection(texts):  # the colour of the writing itself
        things = [phrase for phrase in phrases if phrase.nouns]
    inside = {place for phrase in things for place in (*phrase.adjectives, *phrase.nouns)}
    rest = {text for place, text in enumerate(texts) if place not in inside}
    if not things or not rest & {"what", "which"} or not rest & ASKING:
        return None
    if ("number", "of") in pairwise(texts):  # a count
        return None
    locating = {"in"} if rest & PHOTO else set()
    bearing = {"on"} if rest & (WRITING | {"pattern", "design", "brand"}) else set()
    if rest - HARMLESS - locating - bearing or texts[0] in AUXILIARIES:
        return None
    if any(texts[p] in SINGLING or texts[p].endswith("est") for t in things for p in t.adjectives):
        return None

    # The shirt of "the man's shirt", "the shirt of the man" and "what shirt is the man wearing".
    owned = [thing for thing in things if texts[thing.nouns[-1] + 1 :][:1] != ["'s"]]
    if not owned or (len(owned) > 1 and not _belongs(texts, owned)):
        return None
    head = texts[owned[0].nouns[-1]]
    if "wearing" in rest and wordnet.is_a(head, "person"):
        return owned[0] if len(owned) == 1 and not rest & KINDS else None
    # "What kind of animal is this?" and "what type of room is it?" ask about the scene.
    if rest & KINDS and ("the" not in rest or rest & PHOTO):
        return None
    scene = wordnet.is_a(head, "room") or (head in SETTINGS and rest & (KINDS | WRITING))
    abstract = wordnet.is_noun(head) and not wordnet.senses(head) and not rest & COLOUR
    return None if scene or abstract else owned[0]


def _belongs(texts: list[str], things: list[NounPhrase]) -> bool:
    return len(things) == 2 and (texts[things[0].nouns[-1] + 1] == "of" or texts[-1] == "wearing")
