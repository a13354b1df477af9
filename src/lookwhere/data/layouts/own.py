"""lookwhere's own layout: images/, a table of questions and, if there are any, boxes."""

from bisect import bisect
from collections.abc import Iterator
from pathlib import Path

from lookwhere.core.errors import LookwhereError, did_you_mean
from lookwhere.core.records import SPLITS
from lookwhere.core.settings import DataSettings
from lookwhere.data import regions
from lookwhere.data.answers import commonest
from lookwhere.data.entries import Contents, Entry
from lookwhere.data.finder import Finder, child, photo_files
from lookwhere.data.problems import Fault, Problems
from lookwhere.data.tables import Row, Table, listed, table_named

NAME = "lookwhere"
COLUMNS = ("image", "question", "answer", "id", "choices", "answers", "type", "split", "group")
SPLIT_NAMES = {name: name for name in ("", *SPLITS)} | {
    "training": "train",
    "validation": "val",
    "valid": "val",
    "dev": "val",
    "testing": "test",
}

UNKNOWN_SPLIT = Fault("Rows with an unknown split", "They are left out. Write train, val or test.")
NOT_A_QUESTION = Fault(
    "Columns that are not read as questions", "End a heading with '?' to make it a question."
)


def matches(folder: Path) -> bool:
    return table_named(folder, "questions") is not None


def contents(folder: Path, settings: DataSettings, answers: bool, problems: Problems) -> Contents:
    known = (*COLUMNS, *regions.COLUMNS)
    if unknown := [name for name in settings.columns if name not in known]:
        raise LookwhereError(
            f"[data.columns] maps {unknown[0]!r}, which is not one of {', '.join(known)}. "
            'Put lookwhere\'s name on the left: image = "File name".'
        )
    path = table_named(folder, "questions")
    assert path
    table = Table(path, COLUMNS, problems, settings.columns)
    images = child(folder, "images") or folder
    find = Finder(photo_files(images))

    def hint(photo: str) -> str:
        if several := find.candidates(photo):
            return f" It could be {' or '.join(several[:3])}: write the whole path."
        place = bisect(find.names, photo)  # comparing with every name of a big set is slow
        return did_you_mean(photo[:200], find.names[max(0, place - 200) : place + 200])

    return Contents(
        NAME,
        _entries(table, find, settings.resplit, answers),
        {name: images / name for name in find.names},
        regions.beside(folder, find, settings.columns, problems),
        hint,
    )


def _entries(table: Table, find: Finder, resplit: bool, answers: bool) -> Iterator[Entry]:
    asked = _question_columns(table)
    table.require("image", *([] if asked else ["question"]))
    if answers and not asked and "answers" not in table.headings:
        table.require("answer")
    file, numbered = table.path.name, "id" not in table.headings
    for count, (number, row) in enumerate(table, 1):
        split = "" if resplit else SPLIT_NAMES.get(row.get("split", "").lower())
        if split is None:
            table.problems.add(UNKNOWN_SPLIT, f"{file}, row {number}: {row['split']!r}")
            continue
        row_id = row.get("id") or (str(count) if numbered else f"row-{count}")
        for suffix, cells in _questions(row, asked, answers):
            people = listed(cells["answers"]) if "answers" in cells else ()
            yield Entry(
                file,
                number,
                row_id + suffix,
                find(row.get("image", "")),
                cells.get("question", ""),
                cells.get("answer") or commonest(people),
                people,
                listed(cells["choices"]) if "choices" in cells else (),
                cells.get("type", ""),
                split,
                row.get("group", ""),
            )


def _question_columns(table: Table) -> dict[str, str]:
    """In a sheet with one row a photo: each question's column, and its heading."""
    if table.headings.keys() & {"question", "answer", "answers", "choices"}:
        return {}
    others = {name: text for name, text in table.headings.items() if name not in COLUMNS}
    asked = {name: text for name, text in others.items() if "?" in text}
    # Without question marks, a heading of one or two words is more likely a note than a question.
    asked = asked or {name: text for name, text in others.items() if len(text.split()) > 2}
    for name in others:
        if asked and name not in asked:
            table.problems.add(NOT_A_QUESTION, f"{table.path.name}: {others[name]!r}")
    return asked


def _questions(row: Row, asked: dict[str, str], answers: bool) -> list[tuple[str, Row]]:
    """What each of a row's questions adds to its id, and that question's cells."""
    if not asked:
        return [("", row)]
    return [
        (f"-{place}", {"question": text, "answer": row.get(name, ""), "type": text})
        for place, (name, text) in enumerate(asked.items(), 1)
        if name in row or not answers
    ]
