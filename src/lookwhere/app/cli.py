"""The command: its subcommands, its log, and how it ends on an error."""

import atexit
import gc
import logging
import sqlite3
import sys
from io import TextIOWrapper

import typer
from safetensors import SafetensorError

import lookwhere
from lookwhere.app import printing
from lookwhere.app.commands import asking, data, predicting, serving, surveying, training, upkeep
from lookwhere.core.allocator import tune_allocator
from lookwhere.core.console import log
from lookwhere.core.errors import LookwhereError

app = typer.Typer(
    help=lookwhere.__doc__,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

for commands in (asking, surveying, data, training, predicting, serving, upkeep):
    app.add_typer(commands.app)


class _Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printing.plain(record.getMessage())


def _skip_last_collection() -> None:
    """Triton, which training imports, would report what is never collected as leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):  # a terminal may lack a character of the user's
        sys.stdout.reconfigure(errors="backslashreplace")
    tune_allocator()
    handler = logging.StreamHandler()
    handler.setFormatter(_Plain())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    # Libraries, parses and links live on, so searching them for garbage often only takes time.
    gc.set_threshold(200_000)
    atexit.register(_skip_last_collection)
    try:
        app()
    except LookwhereError as error:
        log.error(f"error: {error}")
        sys.exit(2)
    except (OSError, sqlite3.OperationalError, SafetensorError) as error:  # such as a full disk
        log.error(f"error: {error}. Finished work is kept: mend this, and run the command again.")
        sys.exit(2)
