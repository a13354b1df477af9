"""Splits that keep a photo, its copies and its group together."""

import hashlib
import unicodedata
from collections.abc import Mapping, Sequence

from lookwhere.data.entries import Entry
from lookwhere.data.problems import Fault, Problems

SHARES = ("train", "train", "train", "val", "test")

LEAK = Fault(
    "Photos or groups in two splits",
    "Scores would be too high. Move each into one split, or set resplit = true under [data].",
    named=20,
)


def assign(entries: Sequence[Entry], digests: Mapping[str, str], problems: Problems) -> bool:
    """Give a split to each entry that has none, and widen its group to its whole family.

    Returns whether the splits that were given keep the families apart.
    """
    family = _families(entries, digests)
    given: dict[str, Entry] = {}
    leaks = set()
    for entry in entries:
        if entry.split:
            first = given.setdefault(family[entry.photo], entry)
            if first.split != entry.split and entry.photo not in leaks:
                leaks.add(entry.photo)
                problems.add(LEAK, _leak(first, entry))
    draws = {head: _draw(head) for head in set(family.values()) - given.keys()}
    splits = {head: SHARES[draw % len(SHARES)] for head, draw in draws.items()}
    splits |= {head: entry.split for head, entry in given.items()}
    if draws and not given and "train" not in splits.values():  # chance, with a few photos
        splits[min(draws, key=draws.__getitem__)] = "train"
    for entry in entries:
        entry.group = family[entry.photo]
        entry.split = entry.split or splits[entry.group]
    return not leaks


def _leak(first: Entry, second: Entry) -> str:
    other = "it" if first.photo == second.photo else f"{first.photo}, a copy or of its group,"
    return (
        f"{second.where}: {second.photo} is in {second.split}, "
        f"but {other} is in {first.split} ({first.where})"
    )


def _draw(name: str) -> int:
    text = unicodedata.normalize("NFC", name).encode(errors="replace")
    return int.from_bytes(hashlib.sha256(text).digest()[:8])


def _families(entries: Sequence[Entry], digests: Mapping[str, str]) -> dict[str, str]:
    """For each photo, the least name among all that it is tied to by groups or equal content.

    Groups sort first, so that a group's split stays put as photos join it.
    """
    parent: dict[str, str] = {}

    def head(node: str) -> str:
        while (above := parent.setdefault(node, node)) != node:
            parent[node] = node = parent[above]
        return node

    members = {(entry.photo, entry.group) for entry in entries}
    ties = [(f"photo {photo}", f"group {group}") for photo, group in members if group]
    ties += [(f"photo {photo}", f"same {content}") for photo, content in digests.items()]
    for tie in ties:
        first, second = sorted(map(head, tie))
        parent[second] = first
    return {photo: head(f"photo {photo}") for photo, _ in members}
