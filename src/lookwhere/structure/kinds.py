"""What kind of answer a question wants, as far as its first words tell."""

import re
from typing import Literal, get_args

from lookwhere.structure.words import AUXILIARIES, COLOUR, QUESTION_WORDS, REQUESTS

Kind = Literal["yes or no", "count", "colour", "other"]
KINDS: tuple[Kind, ...] = get_args(Kind)


def kind_of(question: str) -> Kind:
    words = re.findall(r"\w+", question.lower()) or [""]
    if words[0] in AUXILIARIES and not _is_request(words):
        return "other" if "or" in words else "yes or no"
    if " how many " in f" {' '.join(words)} ":
        return "count"
    return "colour" if COLOUR.intersection(words) else "other"


def _is_request(words: list[str]) -> bool:
    """Such as "Can you tell me what this is?", which no one wants answered with "yes"."""
    asks = (QUESTION_WORDS | REQUESTS).intersection(words) and not {"if", "whether"} & {*words}
    return words[1:2] in (["you"], ["i"], ["we"]) and bool(asks)
