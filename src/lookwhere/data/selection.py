"""The paper's cleaning: no crowded photos, no rare answers."""

from collections import Counter
from collections.abc import Mapping

from lookwhere.data.answers import normalise
from lookwhere.data.entries import Entry
from lookwhere.data.problems import Fault, Problems

CROWDED = Fault(
    "Photos with too many regions",
    "They are dropped with their questions, as drop_crowded asks.",
    3,
)
RARE = Fault(
    "Questions whose answer is rare in training", "They are dropped, as min_answer_count asks.", 3
)


def uncrowded(
    entries: list[Entry], regions: Mapping[str, int], most: int, problems: Problems
) -> list[Entry]:
    for name in dict.fromkeys(entry.photo for entry in entries):
        if regions.get(name, 0) > most:
            problems.add(CROWDED, f"{name}: {regions[name]} regions, over {most}")
    return [entry for entry in entries if regions.get(entry.photo, 0) <= most]


def common(entries: list[Entry], least: int, problems: Problems) -> list[Entry]:
    """Answers are counted on training questions alone, so that no other answer shapes training."""
    counts = Counter(normalise(entry.answer or "") for entry in entries if entry.split == "train")
    kept = []
    for entry in entries:
        if not counts or counts[normalise(entry.answer or "")] >= least:
            kept.append(entry)
        else:
            problems.add(RARE, f"{entry.where}: {entry.answer!r}")
    return kept
