"""Texts to words, word groups and keywords. A warm cache never imports spaCy."""

from collections.abc import Iterator, Sequence
from typing import Any

from lookwhere.core.cache import Store
from lookwhere.core.console import progress
from lookwhere.core.structure import WORD_GROUPS, Keyword, Parse
from lookwhere.structure import wordnet
from lookwhere.structure.keywords import NounPhrase, Word, mend_groups, noun_phrases
from lookwhere.structure.pipeline import NAME, VERSION, pipeline
from lookwhere.structure.subject import subject
from lookwhere.structure.words import AUXILIARIES, QUESTION_WORDS

RULES = 5  # raise it when a change to the rules or to the WordNet table can change a parse
NO_WORD = "?"  # stands for a text that has none
# By the first two letters of a Penn Treebank tag.
GROUPS = {
    "CD": "number",
    "JJ": "adjective",
    "NN": "noun",
    "VB": "verb",
    "WP": "wh-pronoun",
    "WR": "wh-adverb",
}


def parse(texts: Sequence[str]) -> list[Parse]:
    """Each text's parse. Equal texts share one object."""
    distinct = list(dict.fromkeys(texts))
    plain = [_plain(text) for text in distinct]
    store = Store("parses", pipeline=NAME, version=VERSION, rules=RULES)
    with progress("Parsing", len(set(plain)), "texts") as advance:

        def compute(some: list[str]) -> Iterator[list[Any]]:
            for doc in pipeline().pipe(some, batch_size=256):
                yield _row(doc)
                advance(1)

        rows = store.fill(plain, compute)
    parses = {text: _from_row(*row) for text, row in zip(distinct, rows, strict=True)}
    return [parses[text] for text in texts]


def _plain(text: str) -> str:
    """The text as the parser reads best: in sentence case, and a question with its mark."""
    printable = "".join(c if c.isprintable() else " " for c in text)
    words = printable.lower().replace("’", "'").split()
    asks = words and (words[0].removesuffix("'s") in QUESTION_WORDS or words[0] in AUXILIARIES)
    text = " ".join(words)
    return text.rstrip("?.! ").capitalize() + "?" if asks and len(words) > 1 else text


def _row(doc: Any) -> list[Any]:
    tokens = [token for token in doc if any(map(str.isalnum, token.text))]
    words = [Word(t.lower_, GROUPS.get(t.tag_[:2], "other"), t.dep_) for t in tokens]
    words = words or [Word(NO_WORD, "other", "")]
    mend_groups(words)
    phrases = noun_phrases(words)

    def text(phrase: NounPhrase) -> str:
        return " ".join(words[place].text for place in (*phrase.adjectives, *phrase.nouns))

    keywords = [[(place,) for place in p.adjectives] + [p.nouns] * bool(p.nouns) for p in phrases]
    asked = subject(words, phrases)
    things = [p for p in phrases if p is asked or _can_be_seen(words, p)]
    return [
        [word.text for word in words],
        [WORD_GROUPS.index(word.group) for word in words],
        [keyword for some in keywords for keyword in some],
        list(dict.fromkeys(map(text, things))),
        text(asked) if asked else None,
    ]


def _can_be_seen(words: list[Word], phrase: NounPhrase) -> bool:
    """False for "weather" and "reason"; a word that WordNet lacks may be anything."""
    if not phrase.nouns:
        return False
    name, head = " ".join(words[p].text for p in phrase.nouns), words[phrase.nouns[-1]].text
    return bool(wordnet.senses(name) or wordnet.senses(head)) or not wordnet.is_noun(head)


def _from_row(
    words: list[str],
    groups: list[int],
    keywords: list[list[int]],
    things: list[str],
    asked: str | None,
) -> Parse:
    found = [Keyword(" ".join(words[p] for p in places), tuple(places)) for places in keywords]
    return Parse(tuple(words), tuple(groups), tuple(found), tuple(things), asked)
