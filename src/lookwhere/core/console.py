"""Progress and warnings, all on standard error."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm.auto import tqdm

log = logging.getLogger("lookwhere")


@contextmanager
def progress(work: str, total: int, unit: str) -> Iterator[Callable[[int], object]]:
    """Yield a function that advances a bar with the rate and the time left.

    Work that ends within two seconds shows nothing, nor does any when the log is set to warnings.
    """
    hidden = log.level > logging.INFO
    with tqdm(
        desc=work, total=total, unit=f" {unit}", delay=2, mininterval=1, leave=False, disable=hidden
    ) as bar:
        yield bar.update
