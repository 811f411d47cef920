"""The page's web server: on loopback, for whoever has this run's address. No request can name a file."""

import json
import re
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from socketserver import TCPServer
from typing import Any
from urllib.parse import parse_qsl

from mmagri.errors import InputError
from mmagri.labelling.session import Request, Session

_JSON = "application/json"
_WRONG_TOKEN = "This address is not the running mmagri label's. Open the whole address that it printed."
_MAX_BODY_BYTES = 2_000_000
# With any port, for an SSH tunnel. Another name could be a site that has pointed itself at loopback.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
_SCRIPTS = ("app", "overlay", "panels", "requests", "state", "tools", "viewer")
_ASSETS = {
    "/": ("index.html", "text/html; charset=utf-8"),
    "/style.css": ("style.css", "text/css"),
    **{f"/{name}.js": (f"{name}.js", "text/javascript") for name in _SCRIPTS},
}
_ROUTES: dict[tuple[str, str], tuple[Callable[[Session, Request], Any], str]] = {
    ("GET", "/api/folder"): (Session.describe, _JSON),
    ("GET", "/api/labels"): (Session.labels, _JSON),
    ("GET", "/api/view"): (Session.view, "image/jpeg"),
    ("GET", "/api/regions"): (Session.regions, "image/png"),
    ("GET", "/api/preview"): (Session.preview, _JSON),
    ("POST", "/api/edit"): (Session.edit, _JSON),
    ("POST", "/api/propose"): (Session.propose, _JSON),
    ("POST", "/api/prepare"): (Session.prepare, _JSON),
    ("POST", "/api/class"): (Session.add_class, _JSON),
}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class LabelServer(ThreadingHTTPServer):
    """Port 0 takes any free one. Every address starts with a token that is new for each run.

    So other accounts on the computer are refused, and so is a tab left open from a run on another folder.
    """

    def __init__(self, session: Session, port: int) -> None:
        self.session, self.lock = session, threading.Lock()
        self.token = secrets.token_urlsafe(16)
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise InputError(
                f"Port {port} cannot be used ({error.strerror}). Name another with --port."
            ) from error

    def server_bind(self) -> None:
        # HTTPServer's own also asks DNS for the address's name.
        TCPServer.server_bind(self)

    def server_close(self) -> None:
        super().server_close()
        self.session.close()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_address[1]}/{self.token}/"


class _Handler(BaseHTTPRequestHandler):
    server: LabelServer
    timeout = 30

    def do_GET(self) -> None:
        address, _, query = self.path.partition("?")
        token, slash, rest = address.removeprefix("/").partition("/")
        path = slash + rest
        if not (slash and secrets.compare_digest(token.encode(), self.server.token.encode())):
            self._fail(HTTPStatus.FORBIDDEN, _WRONG_TOKEN)
        elif not self._is_from_own_page(path):
            self._fail(HTTPStatus.FORBIDDEN, "Only mmagri's own page may ask this.")
        elif self.command == "GET" and path in _ASSETS:
            name, kind = _ASSETS[path]
            self._send(HTTPStatus.OK, kind, (files("mmagri.labelling") / "page" / name).read_bytes())
        elif route := _ROUTES.get((self.command, path)):
            self._answer(*route, query)
        else:
            self._fail(HTTPStatus.NOT_FOUND, "There is nothing at this address.")

    do_POST = do_GET

    def _is_from_own_page(self, path: str) -> bool:
        host, origin = self.headers.get("Host", ""), self.headers.get("Origin")
        # A picture that another site embeds is fetched without an Origin. A link to the page is harmless.
        is_embedded = path != "/" and self.headers.get("Sec-Fetch-Site") not in (None, "none", "same-origin")
        is_own_origin = origin == f"http://{host}" or (origin is None and self.command == "GET")
        return bool(_OWN_HOST.fullmatch(host)) and is_own_origin and not is_embedded

    def _answer(self, answer: Callable[[Session, Request], Any], kind: str, query: str) -> None:
        try:
            request = self._body() if self.command == "POST" else dict(parse_qsl(query))
            with self.server.lock:
                content = answer(self.server.session, request)
        except InputError as error:
            self._fail(HTTPStatus.BAD_REQUEST, str(error))
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
            self._fail(HTTPStatus.BAD_REQUEST, f"The request is not understood ({error!r:.200}).")
        except OSError as error:
            self._fail(HTTPStatus.INTERNAL_SERVER_ERROR, f"Nothing was saved: {error}")
        else:
            self._send(HTTPStatus.OK, kind, json.dumps(content).encode() if kind == _JSON else content)

    def _body(self) -> Any:
        length = int(self.headers.get("Content-Length", 0))
        if not 0 < length <= _MAX_BODY_BYTES:
            raise InputError(f"A request must hold from 1 to {_MAX_BODY_BYTES:,} bytes.")
        return json.loads(self.rfile.read(length))

    def _fail(self, status: HTTPStatus, message: str) -> None:
        self._send(status, "text/plain; charset=utf-8", message.encode(errors="backslashreplace"))

    def _send(self, status: HTTPStatus, kind: str, content: bytes) -> None:
        self.send_response(status)
        for name, value in {**_HEADERS, "Content-Type": kind, "Content-Length": str(len(content))}.items():
            self.send_header(name, value)
        with suppress(ConnectionError):  # the page has moved on
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not news."""
