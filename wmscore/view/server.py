"""The HTTP server: one page and its clips, for this machine alone."""

import errno
import re
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

# Now, and not while the first clip is awaited.
import wmscore.report.video  # noqa: F401
from wmscore.errors import Refused, WmscoreError
from wmscore.view.library import Library, NotOfThisRun

USUAL_PORT = 8642
# With any port, since a tunnel's near end may have another.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)


class _Handler(BaseHTTPRequestHandler):
    def __init__(self, library: Library, *arguments: object) -> None:
        self._library = library
        super().__init__(*arguments)  # type: ignore[arg-type]

    def do_GET(self) -> None:
        # A site that makes its own name resolve to this machine still sends that name.
        hosts = self.headers.get_all("Host", [])
        if len(hosts) != 1 or not _OWN_HOST.fullmatch(hosts[0]):
            return self._say(HTTPStatus.FORBIDDEN, "open this page as 127.0.0.1 or localhost")
        path, _, query = self.path.partition("?")
        try:
            if path == "/":
                return self._send(HTTPStatus.OK, "text/html", self._library.refreshed().page)
            if path == "/clip":
                return self._clip(parse_qs(query))
            raise NotOfThisRun
        except NotOfThisRun:
            self._say(HTTPStatus.NOT_FOUND, "this run has no such clip")
        except WmscoreError as error:
            self._say(HTTPStatus.CONFLICT, str(error))

    def _clip(self, query: dict[str, list[str]]) -> None:
        # Another site could not read the answer, but could make this machine decode and download.
        if self.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none"):
            return self._say(HTTPStatus.FORBIDDEN, "only the report itself may ask for clips")
        (sample, *_), (score, *_) = query.get("clip", [""]), query.get("score", [""])
        clip = self._library.current.clip(sample, tuple(query.get("of", ())), score or None, "whole" in query)
        return self._send(HTTPStatus.OK, "application/json", clip)

    def _say(self, status: HTTPStatus, reason: str) -> None:
        self._send(status, "text/plain", reason.encode(errors="backslashreplace"))

    def _send(self, status: HTTPStatus, kind: str, content: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Cross-Origin-Resource-Policy", "same-origin")
        # The reader may have gone on to another clip.
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_: object) -> None:
        pass


def server_for(uri: str, port: int | None = None) -> ThreadingHTTPServer:
    """Listening, but not yet answering. Without a port it takes the usual one, or else any."""
    handler = partial(_Handler, Library(uri))
    try:
        return ThreadingHTTPServer(("127.0.0.1", USUAL_PORT if port is None else port), handler)
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return ThreadingHTTPServer(("127.0.0.1", 0), handler)
        raise Refused(f"cannot listen on port {port or USUAL_PORT}: {error.strerror}") from error
