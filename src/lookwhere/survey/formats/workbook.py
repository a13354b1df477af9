"""xlsx, with doubtful cells coloured and each row's photo linked."""

import re
import shutil
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from copy import copy
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import quote

from openpyxl import Workbook, load_workbook
from openpyxl.cell import MergedCell, WriteOnlyCell
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.worksheet.table import TableColumn

from lookwhere.core.cache import Store
from lookwhere.core.console import log
from lookwhere.core.errors import LookwhereError
from lookwhere.core.files import file_digest
from lookwhere.data.sheets import CHECKED, CONFIDENCE, GUESSES, IMAGE, LINK
from lookwhere.data.writing import put_text
from lookwhere.survey.formats.patch import Columns, Content, Contents, Patch, patched_grid

MAX_ROWS = 1_048_576  # Excel's limits, these three
MAX_HYPERLINKS = 65_530
MAX_LINK = 255  # characters, in a formula
DOUBT = PatternFill("solid", fgColor="FFFFE699")
LINK_FONT = Font(name="Calibri", size=11, color="FF0563C1", underline="single")
HEADING_FONT = Font(name="Calibri", size=11, bold=True)
WIDTHS = {IMAGE: 30, CHECKED: 10, LINK: 8}
# Parts of a workbook that openpyxl drops or redraws.
FRAGILE = re.compile(
    r"xl/(slicers|timelines|threadedComments|richData|model|featurePropertyBag|connections)"
)


def patch_workbook(source: Path | None, draft: Path, patch: Patch) -> None:
    """Only a workbook that holds nothing but what `_stream` writes can be streamed again."""
    streamed = Store("sheets")
    if source and not streamed.get([file_digest(source)]):
        _edit(source, draft, patch)
        return
    if source:
        with closing(load_workbook(source, read_only=True)) as book:
            columns = _stream(book.worksheets[0].iter_rows(), draft, patch)
    else:
        columns = _stream([[]], draft, patch)
    if LINK in columns:  # hyperlinks, unlike formulas, cannot be read a row at a time
        streamed.put({file_digest(draft): True})


def _stream(rows: Iterable[Any], draft: Path, patch: Patch) -> Columns:
    book = Workbook(write_only=True)
    sheet = book.create_sheet("survey")
    sheet.freeze_panes = "B2"
    grid = patched_grid(rows, patch, lambda cell: cell.value)
    headings = [cell.value for cell in next(grid)]
    sheet.append([_heading(sheet, WriteOnlyCell(sheet), *pair) for pair in enumerate(headings, 1)])
    last_row = 1
    for row in grid:
        sheet.append([_streamed_cell(sheet, cell) for cell in row])
        last_row += 1
    # Sorting by the filter's buttons moves whole rows, the hidden guesses included.
    sheet.auto_filter.ref = f"A1:{get_column_letter(len(headings))}{last_row}"
    book.save(draft)
    return Columns(headings)


def _streamed_cell(sheet: Any, given: Any) -> Any:
    cell = WriteOnlyCell(sheet)
    if isinstance(given, Content):
        return _put(cell, given)
    if given.value is None:
        return None
    if given.data_type == "f":
        cell.value, cell.font = given.value, LINK_FONT
        return cell
    is_doubtful = given.fill.fill_type is not None
    is_answer = is_doubtful or given.number_format == "@"
    return _put(cell, Content(given.value, is_doubtful if is_answer else None))


def _edit(source: Path, draft: Path, patch: Patch) -> None:
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as raised:
        book = load_workbook(source, rich_text=True)
    first = next(iter(patch.header_rows))
    columns = {
        name: _add_headings(book[name], number, patch.new_headings)
        for name, number in patch.header_rows.items()
    }

    def fill(name: str, number: int, contents: Contents) -> None:
        for heading, content in contents.items():
            if heading not in columns[name]:  # it is shown otherwise than it is stored
                if content.value is None:
                    continue
                raise LookwhereError(f"{source}: the heading {heading!r} is not text. Retype it.")
            cell = book[name].cell(number, columns[name].place(heading) + 1)
            if isinstance(cell, MergedCell):
                raise LookwhereError(f"{source}: {cell.coordinate} is merged. Unmerge it.")
            if cell.data_type != "f" or content.decided:  # a formula without a result looks empty
                _put(cell, content)

    for name, number, contents in patch.edits():
        fill(name or first, number, contents)
    last_rows = {name: _last_row(book[name]) for name in columns}
    for contents in patch.additions():
        last_rows[first] += 1
        fill(first, last_rows[first], contents)
    for name, number in patch.header_rows.items():
        width = 1 + max(map(columns[name].place, [GUESSES, *patch.new_headings]))
        _extend_ranges(book[name], number, width, last_rows[name])
    book.save(draft)
    if any("will be" in str(warning.message) for warning in raised) or _is_fragile(source):
        _keep_original(source, draft)


def _add_headings(sheet: Any, number: int, headings: list[str]) -> Columns:
    """In the first empty columns: no reference moves, and no gap leaves them out of a sort."""
    filled = {cell.column for cell in _filled_cells(sheet) if cell.row >= number}
    for merged in sheet.merged_cells.ranges:
        if merged.min_row <= number <= merged.max_row:
            filled.update(range(merged.min_col, merged.max_col + 1))
    empty = (column for column in count(min(filled)) if column not in filled)
    for heading, column in zip(headings, empty, strict=False):
        _ungroup(sheet, column)
        _heading(sheet, sheet.cell(number, column), column, heading)
    return Columns(cell.value for cell in sheet[number])


def _ungroup(sheet: Any, column: int) -> None:
    """Columns of one width share a record, and Excel refuses records that overlap."""
    dimensions = sheet.column_dimensions
    for group in list(dimensions.values()):
        if group.min and group.min <= column <= group.max:
            for first, last in ((group.min, column - 1), (column, column), (column + 1, group.max)):
                if first <= last:
                    part = copy(group)
                    part.index, part.min, part.max = get_column_letter(first), first, last
                    dimensions[part.index] = part


def _filled_cells(sheet: Any) -> Iterator[Any]:
    """`iter_rows` would make a cell for every place up to the farthest formatted one."""
    return (cell for cell in sheet._cells.values() if cell.value is not None)


def _last_row(sheet: Any) -> int:
    return max(cell.row for cell in _filled_cells(sheet))


def _extend_ranges(sheet: Any, header_row: int, width: int, last_row: int) -> None:
    """Sorting by a filter or a table moves only the cells inside it."""
    for holder in (sheet.auto_filter, *sheet.tables.values()):
        if not holder.ref or (cells := CellRange(holder.ref)).min_row != header_row:
            continue
        if hasattr(holder, "tableColumns"):
            ids = count(max(column.id for column in holder.tableColumns) + 1)
            headings = [
                sheet.cell(header_row, n).value for n in range(cells.max_col + 1, width + 1)
            ]
            if not all(headings) or holder.totalsRowCount:
                continue
            holder.tableColumns += [TableColumn(id=next(ids), name=str(name)) for name in headings]
        cells.expand(right=max(0, width - cells.max_col), down=max(0, last_row - cells.max_row))
        holder.ref = cells.coord
        if getattr(holder, "autoFilter", None):
            holder.autoFilter.ref = cells.coord


def _is_fragile(path: Path) -> bool:
    """A drawing counts if it holds anything: LibreOffice saves empty ones."""
    with zipfile.ZipFile(path) as archive:
        return any(
            FRAGILE.match(name)
            or (name.startswith("xl/drawings/drawing") and b"Anchor" in archive.read(name))
            for name in archive.namelist()
        )


def _keep_original(source: Path, draft: Path) -> None:
    """Copy a workbook that saving may spoil, unless lookwhere saved it last."""
    edited = Store("sheets", fragile=True)
    edited.put({file_digest(draft): True})
    if not edited.get([file_digest(source)]):
        names = (source.with_stem(f"{source.stem} (original {number})") for number in count(1))
        kept = shutil.copy2(source, next(name for name in names if not name.exists()))
        log.warning(f"Saving may lose charts or other features of {source}. {kept} has them all.")


def _heading(sheet: Any, cell: Any, column: int, heading: str) -> Any:
    put_text(cell, heading)
    cell.font, cell.alignment = HEADING_FONT, Alignment(wrap_text=True, vertical="top")
    dimensions = sheet.column_dimensions[get_column_letter(column)]
    dimensions.width = WIDTHS.get(heading, 16 if heading.startswith(CONFIDENCE) else 24)
    dimensions.hidden = heading == GUESSES
    return cell


def _put(cell: Any, content: Content) -> Any:
    value, doubtful, link, _ = content
    if isinstance(value, str) and value:
        put_text(cell, value)
    else:
        cell.value = None if value == "" else value
    if doubtful is not None:
        if isinstance(value, str):
            cell.number_format = "@"  # so that a correction such as 0123 or 1/2 stays as typed
        if doubtful:
            cell.fill = DOUBT
        elif cell.fill.fgColor.rgb == DOUBT.fgColor.rgb:  # a person's own colour stays
            cell.fill = PatternFill()
    if link:
        _link(cell, link)
    return cell


def _link(cell: Any, path: str) -> None:
    target = re.sub(r'[\x00-\x20"#%<>\[\]^`{}\\]', lambda match: quote(match[0]), path)
    if cell.value is None and len(target) <= MAX_LINK:
        cell.value = f'=HYPERLINK("{target}","open")'
    elif cell.value is not None and cell.row <= MAX_HYPERLINKS:
        cell.hyperlink = target
    cell.font = LINK_FONT
