"""Who is answered: the holder of the token, or without one, this machine's own programs."""

import base64
import hmac
import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

OPEN_ROUTE = "/health"
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="cfdb", charset="UTF-8"'}

Headers = dict[bytes, bytes]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    """Plain ASGI middleware, since Starlette's own base class would halve the server's rate."""

    def __init__(self, app: ASGIApp, token: bytes | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = dict(scope["headers"])
        if self._token is None:
            # A site can point its own name at this machine, and then read the replies.
            if not _names_loopback(headers.get(b"host", b"localhost")):
                detail = "Without $CFDB_TOKEN, this server answers only as localhost."
                return JSONResponse({"detail": detail}, 403)
        elif scope["path"] == OPEN_ROUTE:
            return None
        else:
            scheme, secret = _credentials(headers)
            if not hmac.compare_digest(secret, self._token):
                detail = "Send the server's $CFDB_TOKEN, as a bearer token or as a password."
                return JSONResponse({"detail": detail}, 401, _CHALLENGE)
            # A browser adds a password to any site's requests, but never a bearer token.
            if scheme == b"bearer":
                return None
        if _is_from_another_site(scope, headers):
            return JSONResponse({"detail": "This server answers no other web site's page."}, 403)
        return None


def _credentials(headers: Headers) -> tuple[bytes, bytes]:
    scheme, _, secret = headers.get(b"authorization", b"").partition(b" ")
    scheme = scheme.lower()
    if scheme == b"basic":
        try:
            return scheme, base64.b64decode(secret).partition(b":")[2]
        except ValueError:
            return scheme, b""
    return scheme, secret.strip() if scheme == b"bearer" else b""


@lru_cache(maxsize=16)
def _names_loopback(host: bytes) -> bool:
    try:
        return is_loopback(urlsplit("//" + host.decode()).hostname or "")
    except ValueError:
        return False


def _is_from_another_site(scope: Scope, headers: Headers) -> bool:
    origin = headers.get(b"origin")
    if origin is not None and origin.partition(b"://")[2] != headers.get(b"host"):
        return True
    if headers.get(b"sec-fetch-site") in (None, b"none", b"same-origin"):
        return False
    # A link from elsewhere may open the page: the site that it came from cannot read it.
    is_link = scope["method"] == "GET" and headers.get(b"sec-fetch-dest") == b"document"
    return not (is_link and scope["path"] == "/")
