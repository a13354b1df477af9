"""Changes that are safe on disk, and not yet in the sheet."""

import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path

from lookwhere.data.guesses import SheetQuestion
from lookwhere.survey.changes import RowChange

SCHEMA = """
CREATE TABLE IF NOT EXISTS changes (image TEXT, change TEXT);
CREATE INDEX IF NOT EXISTS by_image ON changes (image);
CREATE TABLE IF NOT EXISTS headings (heading TEXT UNIQUE);
"""


class Journal:
    """Open only while the sheet's lock is held."""

    def __init__(self, path: Path) -> None:
        self._database = sqlite3.connect(path)
        self._database.executescript(SCHEMA)

    def add(self, changes: Iterable[RowChange], questions: Iterable[SheetQuestion]) -> None:
        """The sheet gets a column for each of the `questions` that it lacks."""
        rows = [(change.image, change.model_dump_json(exclude_defaults=True)) for change in changes]
        headings = [(question.heading,) for question in questions]
        with self._database:
            self._database.executemany("INSERT OR IGNORE INTO headings VALUES (?)", headings)
            self._database.executemany("INSERT INTO changes VALUES (?, ?)", rows)

    def questions(self) -> list[SheetQuestion]:
        rows = self._database.execute("SELECT heading FROM headings ORDER BY rowid")
        return [SheetQuestion.of(heading) for (heading,) in rows]

    def images(self) -> Iterator[str]:
        """In the order of their first changes. Grouping would sort them all in memory."""
        first = "SELECT min(rowid) FROM changes WHERE image = one.image"
        rows = self._database.execute(
            f"SELECT image FROM changes AS one WHERE rowid = ({first}) ORDER BY rowid"
        )
        return (image for (image,) in rows)

    def changes_of(self, image: str) -> list[RowChange]:
        query = "SELECT change FROM changes WHERE image = ? ORDER BY rowid"
        return [RowChange.model_validate_json(c) for (c,) in self._database.execute(query, [image])]

    def close(self) -> None:
        self._database.close()
