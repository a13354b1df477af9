"""What a layout's reader hands over, before any of it is checked."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from lookwhere.data.boxes import Boxes


@dataclass(slots=True)
class Entry:
    """A question as its file gives it."""

    file: str
    row: int | None  # None where records are known by their ids
    id: str
    photo: str
    text: str
    answer: str | None = None
    answers: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()
    type: str = ""
    split: str = ""
    group: str = ""
    relevant: tuple[int, ...] = ()  # places in its photo's `Marks`

    @property
    def where(self) -> str:
        return f"{self.file}, row {self.row}" if self.row else f"{self.file}, question {self.id}"


@dataclass
class Contents:
    entries: Iterable[Entry]
    files: dict[str, Path]  # photos by name
    boxes: Boxes = field(default_factory=Boxes)
    hint: Callable[[str], str] = lambda photo: ""  # a sentence on a photo that is not there
