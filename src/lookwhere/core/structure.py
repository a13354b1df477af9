"""What a question says, and how its keywords link to a photo's regions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lookwhere.core.records import WHOLE_PHOTO

WORD_GROUPS = ("number", "adjective", "noun", "verb", "wh-pronoun", "wh-adverb", "other")
NOUN = WORD_GROUPS.index("noun")


@dataclass(frozen=True, slots=True)
class Keyword:
    text: str  # as it stands in `Parse.words`; a compound such as "hot dog" is one keyword
    words: tuple[int, ...]  # places in `Parse.words`


@dataclass(frozen=True, slots=True)
class Parse:
    words: tuple[str, ...]  # lower case, without punctuation; never empty
    groups: tuple[int, ...]  # each word's place in WORD_GROUPS
    keywords: tuple[Keyword, ...]
    things: tuple[str, ...]  # noun phrases worth giving to a detector
    subject: str | None  # the one of `things` that is asked about, if seeing it alone would do


@dataclass(frozen=True, slots=True)
class Link:
    keyword: int  # place in `Parse.keywords`
    region: int  # 0, the whole photo, only when the question links nothing else
    score: float
    measure: str  # "string", "map", "knowledge", "vectors", or "fallback" for region 0


@dataclass(frozen=True, slots=True)
class Structure:
    """The three graphs, sparse: W2W joins all keywords, W2R is `links` and R2R is `related`."""

    parse: Parse
    links: tuple[Link, ...]
    related: tuple[tuple[int, int], ...]  # (a linked region, a kindred one or itself)

    @property
    def linked(self) -> list[int]:
        """The named regions that some keyword links."""
        return sorted({link.region for link in self.links} - {0})


class NamedLink(NamedTuple):
    word: str
    region: str
    score: float
    measure: str


def named_links(structure: Structure, names: Sequence[str]) -> list[NamedLink]:
    keywords, regions = structure.parse.keywords, (WHOLE_PHOTO, *names)
    return [
        NamedLink(keywords[link.keyword].text, regions[link.region], link.score, link.measure)
        for link in structure.links
    ]
