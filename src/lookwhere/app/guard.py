"""What stands between the network and the server's routes."""

from collections.abc import Collection
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from fastapi import HTTPException
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lookwhere.core.limits import MAX_UPLOAD

TOO_LARGE = f"A request can hold at most {MAX_UPLOAD // 2**20} MiB. Send a smaller photo."
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class Guard:
    """Refuses other sites' pages and large bodies, and tells browsers to trust this site alone."""

    def __init__(self, app: ASGIApp, names: Collection[str]) -> None:
        self.app, self.names = app, {"localhost", *map(str.lower, names)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        received = 0

        async def counted() -> Message:
            """A body need not state its length."""
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > MAX_UPLOAD:
                raise HTTPException(413, TOO_LARGE)
            return message

        async def secured(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        return await (self._refusal(scope) or self.app)(scope, counted, secured)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if not self._is_ours(host):
            detail = "This server does not go by that name. Use its address, or give it as --host."
            return JSONResponse({"detail": detail}, 403)
        foreign = headers.get("origin") not in (None, f"http://{host}", f"https://{host}")
        # Another site may link to the page, but may not reach the API.
        sent = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        if foreign or (sent and scope["path"].startswith("/api/")):
            return JSONResponse({"detail": "Other sites' pages cannot call this server."}, 403)
        if int(headers.get("content-length", 0)) > MAX_UPLOAD:
            return JSONResponse({"detail": TOO_LARGE}, 413)
        return None

    def _is_ours(self, host: str) -> bool:
        """Another site can point its own name at this machine, but cannot pass for an address."""
        with suppress(ValueError):
            name = urlsplit(f"//{host}").hostname or ""
            return name in self.names or bool(ip_address(name))
        return False
