"""A photo's text, as it bears on a question: linked lines, rows to show, and possible answers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher, get_close_matches
from functools import cached_property
from itertools import takewhile

import numpy as np

from lookwhere.core.records import Regions
from lookwhere.core.settings import MINILM
from lookwhere.core.structure import WORD_GROUPS, Parse
from lookwhere.scenes.scene import inside
from lookwhere.structure import wordnet
from lookwhere.structure.keywords import GRAMMAR, QUANTIFIERS
from lookwhere.structure.kinds import YES_OR_NO, Kind
from lookwhere.structure.vectors import embed
from lookwhere.structure.words import JOINING, PHOTO, PLACES, PROPERTIES, WRITING

SAME_WORD = 0.8  # how alike two spellings must be, since the reader mistakes letters
SHORT_TEXT = 120  # characters: this much is shown whole
LONGEST_TEXT = 600  # characters shown at the most
LINKED_ROWS, SIMILAR_ROWS = 6, 3  # shown of a longer text
DENSE = 8  # lines: any open question about such a photo is probably about its text
OFFERED = 6  # answers that are taken from the text
NAMING = {WORD_GROUPS.index(group) for group in ("noun", "adjective", "number", "verb")}
# Letters that touch a whole number belong to it, as in "A4".
QUANTITY = re.compile(
    r"(?:[$€£¥₹] ?|[^\W\d]{1,3}(?: |(?=\d+[.,]\d)))?(\d[\d.,]*)(?: [^\W\d]{1,4}(?:/\w)?)?"
)
NOUN = WORD_GROUPS.index("noun")


def may_need_text(question: str, parse: Parse, kind: Kind) -> bool:
    if kind in YES_OR_NO:
        return not WRITING.isdisjoint(parse.words) or bool(re.search(r'["“\d]', question))
    if kind == "count":
        return not parse.things  # "How many calories?"
    return kind == "transcript" or (kind == "other" and (not parse.subject or names_text(parse)))


def names_text(parse: Parse) -> bool:
    """Whether the question speaks of writing, or of something that has no look of its own."""
    nouns = {word for word, group in zip(parse.words, parse.groups, strict=True) if group == NOUN}
    unseen = {noun for noun in nouns if not wordnet.senses(noun)} - PHOTO - PLACES
    return bool(WRITING.intersection(parse.words) or unseen - PROPERTIES or "brand" in nouns)


def is_writing(text: str) -> bool:
    """The reader takes many a symbol for a letter or two."""
    return len(text) > 2 or text.isdecimal()


@dataclass(frozen=True)
class PhotoText:
    question: str
    parse: Parse
    lines: Regions
    close_up: tuple[float, ...] | None = None  # the box of the view of what was linked

    @cached_property
    def rows(self) -> list[list[int]]:
        """The lines that stand side by side, from the top and from the left."""
        boxes, rows = self.lines.boxes, list[list[int]]()
        middles = boxes[:, 1] + boxes[:, 3] / 2
        for line in middles.argsort(kind="stable").tolist():
            last = rows[-1][-1] if rows else line
            if rows and middles[line] - middles[last] < boxes[[line, last], 3].min() / 2:
                rows[-1].append(line)
            else:
                rows.append([line])
        return [sorted(row, key=lambda line: boxes[line, 0]) for row in rows]

    @cached_property
    def row_texts(self) -> list[str]:
        return [" ".join(self.lines.names[line] for line in row) for row in self.rows]

    @cached_property
    def links(self) -> list[tuple[int, int, float]]:
        """A word's place in the question, a line that holds it, and how alike the spellings are."""
        links = []
        for line, text in enumerate(self.lines.names):
            written = [wordnet.lemma(word) for word in re.findall(r"[^\W\d_]+|\d+", text.lower())]
            for place in self._naming_words:
                word = wordnet.lemma(self.parse.words[place])
                alike = get_close_matches(word, written, 1, SAME_WORD if len(word) > 4 else 1)
                links += [(place, line, SequenceMatcher(a=word, b=w).ratio()) for w in alike]
        return links

    @cached_property
    def shown_rows(self) -> list[int]:
        """The rows that go with the whole photo: none, unless the question seems to want text."""
        if not (self.links or names_text(self.parse) or len(self.lines) >= DENSE):
            return []
        if sum(map(len, self.row_texts)) <= SHORT_TEXT:
            return list(range(len(self.rows)))
        question, *rows = embed([self.question, *self.row_texts], MINILM)
        by_similarity = np.argsort(-np.stack(rows) @ question, kind="stable").tolist()
        linked = [row for row in by_similarity if row in self._labelled_rows][:LINKED_ROWS]
        # A label that ends its row may have its value beneath it.
        beneath = [row + 1 for row in linked if not self._value(row) and row + 1 < len(self.rows)]
        similar = [row for row in by_similarity if row not in linked][:SIMILAR_ROWS]
        return sorted({*linked, *beneath, *similar})

    @cached_property
    def close_lines(self) -> list[int]:
        """The lines in the close-up, the tallest first."""
        if self.close_up is None:
            return []
        within = np.flatnonzero(inside(self.lines.boxes, [self.close_up])).tolist()
        return sorted(within, key=lambda line: -self.lines.boxes[line, 2:].min())

    @property
    def bears_on_question(self) -> bool:
        return bool(self.shown_rows or self.close_lines)

    @property
    def with_whole_photo(self) -> str:
        return "\n".join(self.row_texts[row] for row in self.shown_rows)[:LONGEST_TEXT]

    @property
    def with_close_up(self) -> str:
        close = set(self.close_lines)
        rows = ([self.lines.names[line] for line in row if line in close] for row in self.rows)
        return "\n".join(" ".join(row) for row in rows if row)[:SHORT_TEXT]

    @property
    def tallest(self) -> str:
        """What stands out on the thing that was linked."""
        return self.lines.names[self.close_lines[0]] if self.close_lines else ""

    def possible_answers(self, said: Sequence[str]) -> list[str]:
        """What the text offers, given the answers that the model `said`, its likeliest first."""
        pieces = [piece for row in self.shown_rows for piece in numeric(self.row_texts[row])]
        pieces += [self.lines.names[line] for line in self.close_lines]
        # A model garbles what it copies, and says more than was asked for.
        corrected = [
            match
            for answer in said[:2]
            for part in (answer, *numeric(answer))
            for match in get_close_matches(part, pieces, 1, 0.7)
        ]
        values = [piece for row in self._labelled_rows for piece in numeric(self._value(row))[:1]]
        return list(dict.fromkeys(filter(None, [self.tallest, *corrected, *values])))[:OFFERED]

    def rows_with(self, answer: str) -> list[int]:
        """The rows that say this, as a whole word or number, whatever the case and the spaces."""
        signs = [re.escape(sign) for sign in answer if not sign.isspace()]
        if not signs:
            return []
        before = r"(?<!\d)(?<!\d[.,/:-])" if answer[0].isdigit() else r"(?<![^\W\d])(?<!\w\.)"
        after = r"(?![.,/:-]?\d)" if answer[-1].isdigit() else r"(?!\.?[^\W\d])"
        pattern = re.compile(before + r"\s?".join(signs) + after, re.IGNORECASE)
        return [row for row, text in enumerate(self.row_texts) if pattern.search(text)]

    def label_share(self, answer: str) -> float:
        """Of the other words in a labelled row that holds it, the share that the question has.

        It is 1 for 5 in "Weight 5", a half in "Weight limit 5", and 0 outside labelled rows.
        """
        shares = [0.0]
        for row in set(self._labelled_rows).intersection(self.rows_with(answer)):
            linked = {place for place, line, _ in self.links if line in self.rows[row]}
            others = len(_words(self.row_texts[row])) - len(_words(answer))
            shares.append(len(linked) / max(others, len(linked)))
        return max(shares)

    def is_last_value(self, answer: str) -> bool:
        """Whether it is the last that stands alone after its label, and so replaces the others."""
        alone = [row for row in self._labelled_rows if len({*numeric(self._value(row))}) == 1]
        return bool(alone) and max(alone) in self.rows_with(answer)

    @cached_property
    def _naming_words(self) -> list[int]:
        idle = GRAMMAR | PHOTO | QUANTIFIERS
        words = enumerate(zip(self.parse.words, self.parse.groups, strict=True))
        return [at for at, (word, group) in words if group in NAMING and word not in idle]

    @cached_property
    def _labelled_rows(self) -> dict[int, str]:
        """The rows that hold a word for what is asked, with that word.

        In "the weight on the label", only "weight" is asked for.
        """
        first = min(self._naming_words, default=0)
        words = self.parse.words
        asked = set(
            takewhile(lambda at: words[at] not in JOINING - {"of"}, range(first, len(words)))
        )
        row_of = {line: number for number, row in enumerate(self.rows) for line in row}
        return {row_of[line]: words[place] for place, line, _ in self.links if place in asked}

    def _value(self, row: int) -> str:
        """What follows the label in its row."""
        text, label = self.row_texts[row], self._labelled_rows[row]
        return text[text.lower().find(label) + len(label) :].strip(" :.#")


def numeric(text: str) -> list[str]:
    """The numbers, dates and codes in a text."""
    return re.findall(r"\d(?:[\w.,/:-]*\w)?", text)


def without_unit(answer: str) -> str:
    """The number of "$5", "EUR 5.20" or "5 km/h". Any other answer stays as it is."""
    return quantity[1] if (quantity := QUANTITY.fullmatch(answer)) else answer


def _words(text: str) -> list[str]:
    return [word for word in text.split() if any(map(str.isalnum, word))]
