"""What every local page shares: listening, the guard, refusals, static files and the theme."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, ConfigDict

from lookwhere.app.guard import Guard
from lookwhere.app.refusals import add_refusals
from lookwhere.core.console import log
from lookwhere.core.errors import LookwhereError
from lookwhere.explain.pages import templates

PAGE = Path(__file__).parent / "page"


class Body(BaseModel):
    """A request's JSON. A misspelt field is refused rather than ignored."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


def create_site(
    page: str, names: Collection[str] = (), on_stop: Sequence[Callable[[], None]] = ()
) -> FastAPI:
    """An app without an API. Routes under /api/ are closed to other sites' pages.

    `page` is the file in `PAGE` that is served at /. The app answers to its addresses, to localhost
    and to `names`. The functions of `on_stop` are called in order when the server stops.
    """

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with ExitStack() as stack:
            for function in reversed(on_stop):
                stack.callback(function)
            yield

    app = FastAPI(title="lookwhere", docs_url=None, redoc_url=None, lifespan=lifespan)
    app.add_middleware(Guard, names=names)
    add_refusals(app)
    app.mount("/static", StaticFiles(directory=PAGE / "static"))

    @app.get("/", include_in_schema=False)
    async def index() -> Response:
        return FileResponse(PAGE / page)

    @app.get("/theme.css", include_in_schema=False)
    async def theme() -> Response:
        return Response(templates.get_template("theme.css").render(), media_type="text/css")

    return app


def host_names(host: str) -> tuple[str, ...]:
    """The names of a server that listens on `host`."""
    return host, socket.gethostname()


def listen(app: FastAPI, host: str, port: int) -> None:
    """Serve until Ctrl+C. Port 0 takes a free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise LookwhereError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Change --port or --host."
        ) from error
    # Connections inherit this; without it each reply waits 40 ms for the client's acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    shown = f"[{host}]" if family == socket.AF_INET6 else host
    log.info(f"Serving on http://{shown}:{listener.getsockname()[1]} (Ctrl+C stops it).")
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none"))
    with listener, suppress(KeyboardInterrupt):
        if _has_event_loop():
            _run_in_thread(server, listener)
        else:
            server.run([listener])


def _has_event_loop() -> bool:
    """A notebook's thread has one, and cannot run a second."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _run_in_thread(server: uvicorn.Server, listener: socket.socket) -> None:
    with ThreadPoolExecutor(1) as thread:
        try:
            thread.submit(server.run, [listener]).result()
        finally:
            server.should_exit = True  # only this thread hears an interrupt
