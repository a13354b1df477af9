"""From a folder in any known layout to a checked, split `Dataset`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from lookwhere.core.errors import LookwhereError
from lookwhere.core.records import Dataset, Photo, Question
from lookwhere.core.settings import DataSettings
from lookwhere.data import splits
from lookwhere.data.answers import normalise
from lookwhere.data.entries import Contents, Entry
from lookwhere.data.layouts import own
from lookwhere.data.photos import file_digest, verified
from lookwhere.data.problems import Fault, Problems, reading
from lookwhere.data.questions import sound

LAYOUTS = (own,)
DEFAULTS = DataSettings()

MISSING = Fault(
    "Missing photos",
    "Their questions are left out of training and count as wrong. Add the files, or mend the names.",
    named=20,
)
CROWDED = Fault(
    "Photos with too many regions",
    "They are dropped with their questions, as drop_crowded asks.",
    3,
)
RARE = Fault(
    "Questions whose answer is rare in training", "They are dropped, as min_answer_count asks.", 3
)


def read(
    folder: Path, settings: DataSettings = DEFAULTS, *, answers: bool = True, photos: bool = True
) -> Dataset:
    """Without `answers` a question needs none; without `photos` none is needed or decoded."""
    folder, problems = Path(folder), Problems()
    if not folder.is_dir():
        raise LookwhereError(f"{folder} is not a folder. Give the one that holds the questions.")
    with reading(folder, "a data folder"):
        layout = next((layout for layout in LAYOUTS if layout.matches(folder)), None)
    if layout is None:
        raise LookwhereError(
            f"{folder} has no questions.csv (or .tsv, .jsonl, .xlsx), nor the official question "
            "files of Visual Genome, GQA, VQA or Visual7W. Add such a table, with the columns "
            "image, question and answer, beside a folder named images."
        )
    contents = layout.contents(folder, settings, answers, problems)
    entries = list(sound(contents.entries, settings, answers, problems))
    if not entries:
        subset = "" if settings.subset == "all" else f" in the subset {settings.subset!r}"
        raise problems.refusal(f"{folder} has no usable question{subset}.")

    first = {entry.photo: entry for entry in reversed(entries)}
    first = dict(reversed(first.items()))
    files = {name: contents.files[name] for name in first if name in contents.files}
    found: dict[str, Photo] = {}
    if photos:
        found = _photos(files, contents, problems)
        for name, entry in first.items():
            if name not in files and name not in found:
                hint = contents.hint(name) if problems.has_room(MISSING) else ""
                problems.add(MISSING, f"{entry.where}: no photo named {name!r}.{hint}")
        if not found:
            raise problems.refusal(f"{folder} has no usable photo.")

    if settings.resplit:
        for entry in entries:
            entry.split = ""
    digests = {name: photo.digest for name, photo in found.items()}
    if not photos and not all(entry.split for entry in entries):
        digests = _possible_copies(files)
    # Official splits stand, with their few shared photos; answering and scoring learn nothing.
    if not splits.assign(entries, digests, problems) and layout is own and answers and photos:
        raise problems.refusal(f"{folder} has the same photo or group in two splits.")

    if settings.drop_crowded:
        entries = _uncrowded(entries, found, contents, settings.max_regions, problems)
    if answers and settings.min_answer_count > 1:
        entries = _common(entries, settings.min_answer_count, problems)
    asked = {entry.photo for entry in entries}
    found = {name: photo for name, photo in found.items() if name in asked}
    if not entries or (photos and not found):
        raise problems.refusal(f"The settings under [data] leave no question in {folder}.")
    questions = [_question(entry, contents) for entry in entries]
    return Dataset(folder, layout.NAME, found, questions, problems.found())


def _photos(files: Mapping[str, Path], contents: Contents, problems: Problems) -> dict[str, Photo]:
    photos = verified(files, problems)
    sizes = {name: (photo.width, photo.height) for name, photo in photos.items()}
    for name, regions in contents.boxes.fit(sizes, problems).items():
        photos[name] = replace(photos[name], regions=regions)
    return photos


def _possible_copies(files: Mapping[str, Path]) -> dict[str, str]:
    """Digests of the files that share a size, so that splits come out as they do with photos."""
    sizes = {name: path.stat().st_size for name, path in files.items() if path.is_file()}
    counts = Counter(size for size in sizes.values() if size)
    return {name: file_digest(files[name]) for name, size in sizes.items() if counts[size] > 1}


def _uncrowded(
    entries: list[Entry],
    photos: Mapping[str, Photo],
    contents: Contents,
    most: int,
    problems: Problems,
) -> list[Entry]:
    counts = {name: len(marks.names) for name, marks in contents.boxes.items()}
    counts |= {name: len(photo.regions) for name, photo in photos.items()}
    for name in dict.fromkeys(entry.photo for entry in entries):
        if counts.get(name, 0) > most:
            problems.add(CROWDED, f"{name}: {counts[name]} regions, over {most}")
    return [entry for entry in entries if counts.get(entry.photo, 0) <= most]


def _common(entries: list[Entry], least: int, problems: Problems) -> list[Entry]:
    """Answers are counted on training questions alone, so that no other answer shapes training."""
    counts = Counter(normalise(entry.answer or "") for entry in entries if entry.split == "train")
    kept = []
    for entry in entries:
        if not counts or counts[normalise(entry.answer or "")] >= least:
            kept.append(entry)
        else:
            problems.add(RARE, f"{entry.where}: {entry.answer!r}")
    return kept


def _question(entry: Entry, contents: Contents) -> Question:
    relevant = contents.boxes[entry.photo].regions_at(entry.relevant) if entry.relevant else ()
    return Question(
        entry.id,
        entry.photo,
        entry.text,
        entry.answer,
        entry.answers,
        entry.choices,
        entry.type,
        entry.split,
        relevant,
    )
