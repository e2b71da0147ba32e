"""The part of the Hugging Face hub's protocol that a download uses, on loopback."""

import hashlib
import json
import os
import subprocess
import sys
from http.server import BaseHTTPRequestHandler
from urllib.parse import unquote, urlsplit

from tests.support.servers import http_server

COMMIT = "0" * 40


def hub(files):
    """Serves `files`, by path, as any repository. Yields its URL."""

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            path = unquote(urlsplit(self.path).path)
            if "/resolve/" in path:
                body = files[path.split("/resolve/")[1].partition("/")[2]]
            elif "/tree/" in path:
                entries = [
                    {"type": "file", "path": p, "size": len(c), "oid": hashlib.sha1(c).hexdigest()}
                    for p, c in files.items()
                ]
                body = json.dumps(entries).encode()
            else:
                body = json.dumps(
                    {"id": "a/b", "sha": COMMIT, "siblings": [{"rfilename": p} for p in files]}
                ).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", f'"{hashlib.sha1(body).hexdigest()}"')
            self.send_header("X-Repo-Commit", COMMIT)
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    return http_server(Hub)


def wmscore_against(url, home, *arguments):
    """The hub client reads its address when it is imported, so the command gets a process of its own."""
    environment = os.environ | {"HF_ENDPOINT": url, "HF_HOME": str(home), "HF_HUB_DISABLE_XET": "1"}
    environment.pop("HF_HUB_OFFLINE", None)
    command = [sys.executable, "-m", "wmscore", *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True)
