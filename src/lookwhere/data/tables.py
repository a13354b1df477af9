"""Tables as people save them: CSV, TSV, xlsx and JSON Lines."""

import csv
import datetime
import json
import re
import zipfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path

from lookwhere.core.errors import LookwhereError, did_you_mean
from lookwhere.data import jsonfiles
from lookwhere.data.problems import Fault, Problems, reading

EXTENSIONS = (".csv", ".tsv", ".jsonl", ".xlsx")
TITLE_ROWS = 50  # the header is sought among so many
MAX_UNPACKED = 2**30  # bytes of a workbook
# A spreadsheet would run these. Quotes already there count, so that reading undoes the escape.
FORMULA = re.compile(r"'*[=+\-@\t\r]")
NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
THOUSANDS_OR_DECIMAL = re.compile(r"-?[1-9]\d{0,2},\d{3}")

BROKEN_ROW = Fault(
    "Rows that cannot be read",
    "They are left out. Put quotes round a cell that holds the separator; "
    "in JSON Lines, write one whole object a line.",
)

Row = dict[str, str]
Numbered = Iterator[tuple[int, list[str]]]


class Table:
    """Rows of text by lower-case column name, each with its number in the file.

    The header is the row near the top that names most `known` columns. `columns` gives the table's
    own name for any of them. Empty cells are absent from a row, and a JSON list stays JSON.
    """

    def __init__(
        self,
        path: Path,
        known: Collection[str],
        problems: Problems,
        columns: Mapping[str, str] | None = None,
    ) -> None:
        self.path, self.problems, self.separator = path, problems, ""
        self.renamed = {_key(theirs): ours for ours, theirs in (columns or {}).items()}
        self.renamed = {theirs: ours for theirs, ours in self.renamed.items() if ours in known}
        self.known = {*known, *self.renamed}
        self.headings: dict[str, str] = {}  # each column's name as written
        with reading(path, "a table"):
            self._rows = self._objects() if path.suffix.lower() == ".jsonl" else self._records()
            self._first = list(islice(self._rows, TITLE_ROWS))

    def __iter__(self) -> Iterator[tuple[int, Row]]:
        with reading(self.path, "a table"):
            yield from chain(self._first, self._rows)

    def require(self, *names: str) -> None:
        if missing := [name for name in names if name not in self.headings]:
            found = ", ".join(map(repr, islice(self.headings.values(), 20))) or "none"
            raise self.problems.refusal(
                f"{self.path} has no column {' or '.join(map(repr, missing))}; its columns are: "
                f"{found}.{did_you_mean(missing[0], self.headings)} Rename a column, or map it in "
                f'the settings under [data.columns]: {missing[0]} = "its name".'
            )

    def number(self, cell: str) -> float:
        if "," in cell and self.separator != ";" and THOUSANDS_OR_DECIMAL.fullmatch(cell):
            raise ValueError(f"the comma in {cell!r} could mark thousands or decimals")
        try:
            return float(cell.replace(",", "."))
        except ValueError:
            raise ValueError(f"{cell[:40]!r} is not a number") from None

    def _column(self, heading: str) -> str:
        key = _key(heading)
        # A column that bears a mapped name makes way for the one that is mapped to it.
        displaced = key in self.renamed.values() and key not in self.renamed
        name = f"{key} (unused)" if displaced else self.renamed.get(key, key)
        if name:
            self.headings.setdefault(name, heading.strip())
        return name

    def _objects(self) -> Iterator[tuple[int, Row]]:
        names: dict[str, str] = {}
        with self.path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                try:
                    record = jsonfiles.parse(line) if line.strip() else {}
                    if not isinstance(record, dict):
                        raise ValueError("it is not an object")
                except ValueError as error:
                    self.problems.add(BROKEN_ROW, f"{self.path.name}, row {number}: {error}")
                    continue
                if not record.keys() <= names.keys():
                    names |= {key: self._column(key) for key in record}
                if row := {names[key]: cell for key in record if (cell := text(record[key]))}:
                    yield number, row

    def _records(self) -> Iterator[tuple[int, Row]]:
        self.separator = separator(self.path, self.known)
        rows = cells(self.path, self.separator)
        top = list(islice(rows, TITLE_ROWS))
        start = _header([row for _, row in top], self.known)
        names = [self._column(heading) for heading in top[start][1]] if top else []
        if twice := [name for name in self.known if names.count(name) > 1]:
            raise LookwhereError(f"{self.path} has two columns named {twice[0]!r}. Rename one.")
        for number, row in chain(top[start + 1 :], rows):
            if any(row[len(names) :]):
                where = f"{self.path.name}, row {number}"
                self.problems.add(BROKEN_ROW, f"{where}: {len(row)} cells, {len(names)} columns")
            else:
                yield number, {name: cell for name, cell in zip(names, row, strict=False) if cell}


def table_named(folder: Path, name: str) -> Path | None:
    """The folder's one table of that name, in any format."""
    names = [name + extension for extension in EXTENSIONS]
    found = sorted(path for path in folder.iterdir() if path.name.lower() in names)
    if len(found) > 1:
        raise LookwhereError(f"{folder} has both {found[0].name} and {found[1].name}. Keep one.")
    return found[0] if found else None


def _key(heading: str) -> str:
    return " ".join(heading.lower().split())


def _header(rows: Sequence[Sequence[str]], known: Collection[str]) -> int:
    """The place of the row that names most known columns; among equals, the first widest."""
    merits = [(sum(_key(cell) in known for cell in row), sum(map(bool, row))) for row in rows]
    return merits.index(max(merits)) if rows else 0


def separator(path: Path, known: Collection[str] = ()) -> str:
    """What parts the cells of a text table's header."""
    if path.suffix.lower() == ".xlsx":
        return ""
    with path.open(encoding="utf-8-sig") as file:
        lines = [line[:2000] for line in islice(file, TITLE_ROWS)] or [""]
    header = lines[_header([re.findall(r'[^,;\t|"\n]+', line) for line in lines], known)]
    sniffer = csv.Sniffer()
    sniffer.preferred = ["\t", ";", ",", "|"]  # the later ones also occur inside headings
    try:
        return sniffer.sniff(header, "".join(sniffer.preferred)).delimiter
    except csv.Error:
        raise LookwhereError(
            f"{path} has no header of columns parted by commas, semicolons or tabs. Add one."
        ) from None


def cells(path: Path, separator: str) -> Numbered:
    """A sheet's or a text table's rows that are not empty, with their numbers."""
    rows = _sheet(path) if path.suffix.lower() == ".xlsx" else _delimited(path, separator)
    return ((number, row) for number, row in enumerate(rows, 1) if any(row))


def _delimited(path: Path, separator: str) -> Iterator[list[str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True)
        line = 0
        try:
            for row in rows:
                line = rows.line_num
                yield [(_unescaped(cell) if "'" in cell else cell).strip() for cell in row]
        except csv.Error as error:
            raise LookwhereError(
                f"{path}, line {line + 1}: {error}. Close the cell's quotes, and double any "
                "quote inside it."
            ) from error


def _unescaped(cell: str) -> str:
    return cell[1:] if cell[0] == "'" and FORMULA.match(cell) else cell


def _sheet(path: Path) -> Iterator[list[str]]:
    from openpyxl import load_workbook

    with path.open("rb") as file:
        if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > MAX_UNPACKED:
            raise LookwhereError(f"{path} unpacks to over 1 GiB. Save it as CSV.")
        sheets = load_workbook(file, read_only=True, data_only=True).worksheets
        sheet = next(sheet for sheet in sheets if sheet.sheet_state == "visible")
        sheet.reset_dimensions()  # some programs record them wrongly
        for row in sheet.iter_rows():
            yield [_shown(cell.value, cell.number_format or "") for cell in row]


def _shown(value: object, number_format: str) -> str:
    """A sheet's cell as its author sees it: 123 in the format 0000 is the id 0123."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    if isinstance(value, int | float) and number_format.endswith("%"):
        return f"{value * 100:g}%"
    return text(value).zfill(len(number_format)) if set(number_format) == {"0"} else text(value)


def text(value: object) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, list | tuple | dict | bool):
        return json.dumps(value, ensure_ascii=False)
    return "" if value is None else str(value)


def listed(cell: str) -> tuple[str, ...]:
    """The items of a cell that holds a JSON list, or `a|b|c`."""
    try:
        values = jsonfiles.parse(cell) if cell.startswith("[") else cell.split("|")
    except ValueError:
        values = cell.split("|")
    return tuple(item for value in values if (item := text(value)))
