"""A question's keywords: the nouns of its noun phrases, and their adjectives."""

from dataclasses import dataclass

from lookwhere.structure import wordnet
from lookwhere.structure.phrases import LONGEST, is_action, is_compound
from lookwhere.structure.words import (
    AUXILIARIES,
    COLOURS,
    DESCRIBING,
    DETERMINERS,
    FRAMING,
    JOINING,
    PHOTO,
    PLACES,
    QUESTION_WORDS,
)

GRAMMAR = AUXILIARIES - {"can"} | DETERMINERS | JOINING | QUESTION_WORDS
NEVER_NOUNS = GRAMMAR | DESCRIBING
ARTICLES = DETERMINERS - {"this", "that", "these", "those", "'s"}
QUANTIFIERS = frozenset({"many", "much", "other", "same", "different", "more", "most", "main"})


@dataclass(slots=True)
class Word:
    text: str
    group: str  # one of WORD_GROUPS
    relation: str  # to its head, in spaCy's labels


@dataclass(frozen=True, slots=True)
class NounPhrase:
    adjectives: tuple[int, ...]  # places in the question
    nouns: tuple[int, ...]


def _text(words: list[Word], place: int) -> str:
    return words[place].text if 0 <= place < len(words) else ""


def mend_groups(words: list[Word]) -> None:
    """Put right what a tagger trained on statements gets wrong in short questions."""
    for place, word in enumerate(words):
        before, after = _text(words, place - 1), _text(words, place + 1)
        following = words[place + 1].group if after else ""
        leads = following == "noun" or (following == "adjective" and place + 2 < len(words))
        said_of = len(words) == 4 and words[0].text in ("is", "are") and before == "the"
        modifies = leads and not said_of and not is_action(after)  # "is the orange ripe?"
        named = before in ARTICLES or (before == "'s" and words[place - 1].relation == "case")
        if word.text in COLOURS:
            # "The orange" is a fruit; in "the orange cat" and "is it orange?" it is not.
            thing = (named or before == "this") and not modifies and after not in ("one", "and")
            word.group = "noun" if thing and word.text == "orange" else "adjective"
        elif word.group == "noun":
            if is_action(word.text) and place and words[place - 1].group == "noun":
                word.group = "verb"  # "is the puppy chewing?"
        elif word.text not in NEVER_NOUNS and word.group != "number":
            ends = not modifies or (word.group == "verb" and not word.text.endswith(("ing", "ed")))
            if (named or before == "many") and ends and wordnet.senses(word.text):
                word.group = "noun"  # "where is the remote?"
    _mend_last(words)


def _mend_last(words: list[Word]) -> None:
    """After a noun, a last word is the verb that "does" awaits, or else no verb at all."""
    if len(words) < 4 or words[-2].group != "noun":
        return
    last, verbs = words[-1], [word.text for word in words[:-1] if word.group == "verb"]
    awaited = verbs in (["do"], ["does"], ["did"]) and words[-2].text not in FRAMING
    if awaited and last.group == "noun" and not is_compound([words[-2].text, last.text]):
        last.group = "verb"  # "what does the clock display?"
    participle = last.text.endswith("ing") or last.text in ("left", "set", "cut")
    spare = verbs in (["is"], ["are"]) and last.group == "verb" and not participle
    if spare and wordnet.senses(last.text):
        last.group = "noun"  # "what is on the animals head?"


def _frames(words: list[Word], place: int) -> bool:
    """Whether a noun belongs to the asking, and names nothing in the photo."""
    text, before, after = (_text(words, place + step) for step in (0, -1, 1))
    if text in PHOTO:
        # "The picture on the wall" hangs there; "in the picture" is the photo itself.
        inside = before == "this" or not {before, _text(words, place - 2)}.isdisjoint(("in", "of"))
        placed = after in JOINING - {"of", "in", "from", "at"} or after in ("hanging", "hung")
        hung = placed or before in ("a", "framed") or (text == "frame" and not inside)
        inside = inside and not (placed and "wall" in (later.text for later in words[place:]))
        return inside or not hung or text in ("scene", "shot", "view")
    if text in ("top", "back") and before in DETERMINERS - {"the"}:
        return False  # "her top", "the horse's back"
    counts = after == "of" and text in ("number", "couple", "shade", "model", "set", "piece")
    return counts or text in FRAMING or text in PLACES


def _compound_start(words: list[Word], end: int) -> int:
    """Where the known compound that ends at `end` starts; `end`, if there is none."""
    for start in range(max(0, end - LONGEST + 1), end):
        texts = [word.text for word in words[start : end + 1]]
        nominal = "noun" in (words[start].group, words[end].group)
        # "Is the man riding horses?" has no riding horse.
        acts = words[start].group == "verb" and start and words[start - 1].group == "noun"
        if nominal and not acts and GRAMMAR.isdisjoint(texts) and is_compound(texts):
            return start
    return end


def noun_phrases(words: list[Word]) -> list[NounPhrase]:
    found = []
    end = len(words) - 1
    while end >= 0:
        start = _compound_start(words, end)
        if start < end or (words[end].group == "noun" and not _frames(words, end)):
            while start and _modifies(words, start - 1, end):
                start = _compound_start(words, start - 1)
            words[end].group = "noun"
            found.append(NounPhrase(_adjectives(words, start), tuple(range(start, end + 1))))
        elif words[end].text in COLOURS and not (found and end in found[-1].adjectives):
            found.append(NounPhrase((end,), ()))  # "the lady in green"
        end = start - 1
    return found[::-1]


def _modifies(words: list[Word], place: int, end: int) -> bool:
    word = words[place]
    if word.group != "noun" or word.relation not in ("compound", "nmod", "amod"):
        return False
    if wordnet.senses(word.text) and wordnet.lemma(word.text) != word.text:
        return False  # a plural is an owner without its apostrophe: "the cats eyes"
    asks = words[0].text in ("is", "are") and words[1].text in ("the", "these", "those")
    if asks and place + 1 == end == len(words) - 1 and all(w.group == "noun" for w in words[2:]):
        return False  # "is the mouse wireless?"
    # An abstract or a mistaken head must not hide a thing: "is the dog asleep?"
    hides = wordnet.senses(word.text) and not wordnet.senses(words[end].text)
    return not hides and word.text not in FRAMING | PLACES


def _adjectives(words: list[Word], start: int) -> tuple[int, ...]:
    found = []
    for place in range(start - 1, -1, -1):
        word = words[place]
        participle = word.group == "verb" and word.relation == "amod"
        if word.group == "adjective" or participle:
            if word.text not in QUANTIFIERS:
                found.append(place)
        elif not (word.text == "and" and _text(words, place - 1) in COLOURS):
            break
    return tuple(found[::-1])
