"""The one error that a user can mend."""

from collections.abc import Iterable
from difflib import get_close_matches


class LookwhereError(Exception):
    """A mistake in the input. Its message gives the place, the cause and the way out."""


def did_you_mean(given: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known spelling, or nothing."""
    nearest = get_close_matches(given, list(known), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""
