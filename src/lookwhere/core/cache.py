"""Frozen work, done once and shared by every run."""

import hashlib
import json
import os
import shutil
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from lookwhere.core.chunks import chunks

KINDS_FOLDER = "stores"  # the cache may be a folder that holds other things: only this is cleared
ALIGNMENT = 64  # bytes


def cache_folder() -> Path:
    return Path(os.environ.get("LOOKWHERE_CACHE") or user_cache_path("lookwhere")) / KINDS_FOLDER


def sizes() -> dict[str, int]:
    """Bytes held, by kind of work."""
    return {
        kind.name: sum(file.stat().st_size for file in kind.rglob("*") if file.is_file())
        for kind in sorted(cache_folder().glob("*"))
    }


def clear() -> None:
    if cache_folder().exists():
        shutil.rmtree(cache_folder())


def digest(*parts: Any) -> str:
    """A short stable key for bytes, arrays and anything that JSON can hold."""
    state = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            part = part.tobytes()
        data = part if isinstance(part, bytes) else json.dumps(part, sort_keys=True).encode()
        state.update(len(data).to_bytes(8, "little"))
        state.update(data)
    return state.hexdigest()[:32]


class Store:
    """JSON values by key, in a folder named after everything else that they depend on.

    SQLite makes each `put` whole or absent, and lets several processes share the store.
    """

    def __init__(self, kind: str, **depends_on: Any) -> None:
        self.folder = cache_folder() / kind / digest(depends_on)

    @contextmanager
    def _index(self) -> Iterator[sqlite3.Connection]:
        self.folder.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self.folder / "index.sqlite", timeout=600)) as index, index:
            index.execute("CREATE TABLE IF NOT EXISTS entry (key TEXT PRIMARY KEY, value TEXT)")
            yield index

    def get(self, keys: Iterable[str]) -> dict[str, Any]:
        """The values of those keys that the store has."""
        with self._index() as index:
            rows = index.execute(
                "SELECT key, value FROM entry WHERE key IN (SELECT value FROM json_each(?))",
                [json.dumps(list(keys))],
            )
            return {key: json.loads(value) for key, value in rows}

    def put(self, values: Mapping[str, Any]) -> None:
        with self._index() as index:
            index.execute("BEGIN IMMEDIATE")
            rows = [(key, json.dumps(value)) for key, value in self._stored(values).items()]
            index.executemany("INSERT OR IGNORE INTO entry VALUES (?, ?)", rows)

    def _stored(self, values: Mapping[str, Any]) -> Mapping[str, Any]:
        """What the index holds for `values`. Runs under the index's write lock."""
        return values

    def fill(
        self,
        keys: Sequence[str],
        compute: Callable[[list[str]], Iterable[Any]],
        chunk: int = 4096,
    ) -> list[Any]:
        """Every key's value. Missing ones are computed and saved a chunk at a time."""
        distinct = list(dict.fromkeys(keys))
        found = self.get(distinct)
        missing = [key for key in distinct if key not in found]
        for some in chunks(missing, chunk):
            self.put(dict(zip(some, compute(some), strict=True)))
        if missing:
            found |= self.get(missing)
        return [found[key] for key in keys]


class ArrayStore(Store):
    """Read-only, memory-mapped arrays by key.

    Arrays are appended to one file and indexed only once they are on disk, so the tail left by a
    killed writer is never read.
    """

    def get(self, keys: Iterable[str]) -> dict[str, np.ndarray]:
        places = super().get(keys)
        if not places:
            return {}
        data = np.memmap(self.folder / "arrays.bin", mode="r")
        return {
            key: np.ndarray(shape, dtype, data, offset)
            for key, (offset, dtype, shape) in places.items()
        }

    def _stored(self, values: Mapping[str, np.ndarray]) -> Mapping[str, Any]:
        places = {}
        with (self.folder / "arrays.bin").open("ab") as file:
            for key, array in values.items():
                file.write(bytes(ALIGNMENT - file.tell() % ALIGNMENT))
                places[key] = (file.tell(), array.dtype.str, array.shape)
                file.write(array.tobytes())
            file.flush()
            os.fsync(file.fileno())
        return places
