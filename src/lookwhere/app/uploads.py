"""The photos that the server holds."""

import shutil
from collections import OrderedDict
from dataclasses import replace
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory
from typing import BinaryIO

from fastapi import HTTPException

from lookwhere.core.cache import digest
from lookwhere.core.errors import LookwhereError
from lookwhere.core.records import Photo
from lookwhere.data.photos import open_photo

HELD = 64  # photos


class Uploads:
    """The photos used last, by id. As files they take no memory, and decode as they do for `ask`.

    One thread at a time may use it.
    """

    def __init__(self) -> None:
        self._folder = TemporaryDirectory(prefix="lookwhere-")
        self._photos: OrderedDict[str, tuple[Photo, Path]] = OrderedDict()

    def add(self, file: BinaryIO, name: str) -> tuple[str, Photo]:
        """`name` is a label, and never part of a path."""
        with NamedTemporaryFile(dir=self._folder.name, delete=False) as copy:
            shutil.copyfileobj(file, copy)
        path = Path(copy.name)
        try:
            photo = replace(open_photo(path), name=name)
        except LookwhereError as error:
            path.unlink()
            raise HTTPException(415, str(error).replace(str(path), name)) from error
        key = digest(photo.digest, name)
        if key in self._photos:
            self._drop(key)
        self._photos[key] = photo, path
        if len(self._photos) > HELD:
            self._drop(next(iter(self._photos)))
        return key, photo

    def __getitem__(self, key: str) -> Photo:
        if key not in self._photos:
            raise HTTPException(
                404, f"No photo has that id: the server holds the last {HELD}. Upload it again."
            )
        self._photos.move_to_end(key)
        return self._photos[key][0]

    def close(self) -> None:
        self._folder.cleanup()

    def _drop(self, key: str) -> None:
        self._photos.pop(key)[1].unlink()
