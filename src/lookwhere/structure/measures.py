"""The four measures of affinity between a keyword and a region's name (Eq. 15 to 18)."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from lookwhere.core.settings import LinkSettings
from lookwhere.structure import conceptnet, wordnet
from lookwhere.structure.phrases import Phrase, phrases, split
from lookwhere.structure.vectors import embed


class Match(NamedTuple):
    score: float
    measure: str
    firm: bool = True  # one that is not gives way to any better match in the same photo


NONE = Match(0.0, "")
SAME = Match(1.0, "string")
MAPPED = Match(1.0, "map")
SYNONYM = Match(0.95, "knowledge")  # couch: sofa
SECOND_SENSE = Match(0.9, "knowledge", firm=False)  # bike: motorcycle
HEAD_OF_NAME = Match(0.9, "string")  # racket: tennis racket
HEAD_OF_KEYWORD = Match(0.9, "string", firm=False)  # tennis racket: racket
NARROWER = Match(0.85, "knowledge")  # animal: giraffe
WIDER = Match(0.8, "knowledge")  # man: person
LIKE = Match(0.75, "string", firm=False)  # bear: teddy bear; coffee table: dining table
ROLE = Match(0.72, "knowledge", firm=False)  # skier: woman
MODIFIER = Match(0.7, "string", firm=False)  # car door: car
MENTIONED = 0.9  # scales a match with what a caption names after its main thing
PEOPLE = ("male", "female", "child", "adult")

Pair = tuple[str, str]


class Measures:
    def __init__(
        self, settings: LinkSettings, wordmap: Mapping[str, Sequence[str]], edges: Path | None
    ) -> None:
        self.settings = settings
        self.mapped = {
            (wordnet.lemma(" ".join(split(word))), wordnet.lemma(" ".join(split(name))))
            for word, names in wordmap.items()
            for name in names
        }
        self.neighbours = cache(partial(conceptnet.neighbours, edges)) if edges else None

    def matches(self, pairs: list[Pair]) -> dict[Pair, Match]:
        """The best match of each (keyword, name) that reaches the threshold."""
        compare = self._word_by_word if self.settings.literal else self._by_phrase
        best: dict[Pair, Match] = {}
        open_pairs: list[tuple[Pair, Pair]] = []
        for pair in pairs:
            match, for_vectors = compare(*pair)
            if match.score >= self.settings.threshold:
                best[pair] = match
            if match.score < 1:
                open_pairs += [(pair, terms) for terms in for_vectors]
        if open_pairs:
            terms = list(dict.fromkeys(term for _, two in open_pairs for term in two))
            vectors = dict(zip(terms, embed(terms, self.settings.vectors), strict=True))
            for pair, (one, other) in open_pairs:
                score = round(float(vectors[one] @ vectors[other]), 3)
                if score >= self.settings.threshold and score > best.get(pair, NONE).score:
                    best[pair] = Match(score, "vectors", firm=self.settings.literal)
        return best

    def _word_by_word(self, keyword: str, name: str) -> tuple[Match, list[Pair]]:
        """Eq. 15 as printed, and the pairs of words that are left for the vectors to score."""
        pairs = [(one, other) for one in _words(keyword) for other in _words(name)]
        found = [NONE, MAPPED if self._maps(keyword, name) else NONE]
        for one, other in pairs:
            found.append(SAME if wordnet.lemma(one) == wordnet.lemma(other) else NONE)
            found.append(MAPPED if self._maps(one, other) else NONE)
            found.extend(self._knowledge(one, other))
        return max(found), pairs

    def _by_phrase(self, keyword: str, name: str) -> tuple[Match, list[Pair]]:
        """The best match of whole phrases, and the terms that are left for the vectors to score."""
        if self.mapped and self._maps(keyword, name):
            return MAPPED, []
        best, unknown = NONE, []
        for asked in phrases(keyword):
            for place, named in enumerate(phrases(name)):
                match = max(self._compare(asked, named))
                if place and match.score:
                    score = max(round(match.score * MENTIONED, 3), min(match.score, MODIFIER.score))
                    match = Match(score, match.measure, match.firm)
                best = max(best, match)
                # Vectors put kin close together (cat and dog, ski and skier), so they judge only
                # words that WordNet cannot tell apart.
                known = wordnet.is_noun(asked.term) and wordnet.is_noun(named.term)
                if not (known and self.settings.wordnet):
                    unknown.append((asked.term, named.term))
        return best, unknown if best.score < self.settings.threshold else []

    def _compare(self, asked: Phrase, named: Phrase) -> Iterator[Match]:
        yield _strings(asked, named)
        if self.mapped and self._maps(asked.term, named.term):
            yield MAPPED
        if wordnet.lemma(asked.term) != wordnet.lemma(named.term):
            yield from self._knowledge(asked.term, named.term)
        # ConceptNet knows compounds that the table lacks.
        if (asked.modifiers or named.modifiers) and asked.lemma != named.lemma:
            yield from self._conceptnet(asked.lemma, named.lemma)

    def _maps(self, word: str, name: str) -> bool:
        return (wordnet.lemma(word), wordnet.lemma(" ".join(split(name)))) in self.mapped

    def _conceptnet(self, term: str, name: str) -> Iterator[Match]:
        if self.neighbours:
            for one in {wordnet.spelling(term), wordnet.lemma(term)}:
                for other in {wordnet.spelling(name), wordnet.lemma(name)}:
                    yield Match(round(self.neighbours(one).get(other, 0.0), 3), "knowledge")

    def _knowledge(self, term: str, name: str) -> Iterator[Match]:
        yield from self._conceptnet(term, name)
        if not self.settings.wordnet:
            return
        if shared := set(wordnet.senses(term)) & set(wordnet.senses(name)):
            yield SYNONYM if wordnet.senses(term)[0] in shared else SECOND_SENSE
        elif wordnet.is_a(name, term):
            yield NARROWER
        elif wordnet.is_a(term, name):
            yield WIDER
        elif {_sort_of_person(term), _sort_of_person(name)} == {"by age or sex", "by role"}:
            yield ROLE


def _words(text: str) -> list[str]:
    return [word for word in split(text) if word.isalnum()]


@cache
def _sort_of_person(term: str) -> str | None:
    if not wordnet.is_a(term, "person") or wordnet.categories(term) != {"person"}:
        return None
    return "by age or sex" if any(wordnet.is_a(term, kind) for kind in PEOPLE) else "by role"


def _strings(asked: Phrase, named: Phrase) -> Match:
    lemma = wordnet.lemma
    if asked.lemma == named.lemma:
        return SAME
    if lemma(asked.term) == lemma(named.term):
        if asked.modifiers and named.modifiers:
            return LIKE
        return HEAD_OF_KEYWORD if asked.modifiers else HEAD_OF_NAME
    if lemma(asked.head) == lemma(named.head):
        ask, name = _fit(asked), _fit(named)
        if asked.term == asked.head and name != "no":
            return HEAD_OF_NAME if name == "kind" and not asked.modifiers else LIKE
        if {ask, name} <= {"kind", "near"}:
            return HEAD_OF_KEYWORD if named.term == named.head and ask == "kind" else LIKE
    elif asked.term in wordnet.PAIRS and lemma(named.head) == asked.term.removesuffix("es"):
        return LIKE  # "glasses" may be several wine glasses after all
    # A long name may be a caption whose verb went unnoticed: "man holds umbrella".
    if named.lemma in map(lemma, asked.modifiers) or (
        len(named.modifiers) > 1 and asked.lemma in map(lemma, named.modifiers)
    ):
        return MODIFIER
    return NONE


def _fit(phrase: Phrase) -> str:
    """How a term stands to its last word: a "kind" of it, "near" it, a "toy" one, or "no" such."""
    if phrase.term == phrase.head or wordnet.is_a(phrase.term, phrase.head):
        return "kind"
    if wordnet.is_a(phrase.term, "toy"):
        return "toy"
    shared = wordnet.categories(phrase.term) & wordnet.categories(phrase.head)
    # A parking meter is near enough a meter; a hot dog is no dog, and a sea lion no lion.
    return "near" if shared - {"animal", "food"} or not wordnet.senses(phrase.head) else "no"
