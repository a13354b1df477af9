"""What kind of answer a question wants, as far as its first words tell."""

import re
from typing import Literal, get_args

from lookwhere.structure.words import AUXILIARIES, COLOUR

Kind = Literal["yes or no", "count", "colour", "other"]
KINDS: tuple[Kind, ...] = get_args(Kind)


def kind_of(question: str) -> Kind:
    words = re.findall(r"\w+", question.lower()) or [""]
    if words[0] in AUXILIARIES:
        return "other" if "or" in words else "yes or no"
    if words[:2] == ["how", "many"]:
        return "count"
    return "colour" if COLOUR.intersection(words) else "other"
