"""A server in front of the S3 server, which fails or alters what passes."""

import http.client
import os
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

from tests.support.servers import http_server


def proxy(answer, rewrite=lambda body: body):
    """`answer(request)` gives the status to fail with, or that and S3's code; 0 to hang up; or None."""

    class Proxy(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers = answer(self), {}
            if status == 0:
                self.close_connection = True
                return
            if status:
                usual = "AccessDenied" if status == 403 else "InternalError"
                status, code = status if isinstance(status, tuple) else (status, usual)
                content = f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()
            else:
                upstream = http.client.HTTPConnection(urlsplit(os.environ["AWS_ENDPOINT_URL"]).netloc)
                upstream.request(
                    self.command, self.path, body, {k: v for k, v in self.headers.items() if k != "Expect"}
                )
                response = upstream.getresponse()
                status, headers, content = response.status, dict(response.getheaders()), response.read()
                upstream.close()
                if "list-type" in self.path:
                    content = rewrite(content)
                    headers["Content-Length"] = len(content)
            self.send_response_only(status)
            for name, value in ({"Content-Length": len(content)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else content)

        do_GET = do_PUT = do_HEAD = do_DELETE = do_POST = forward

    return http_server(Proxy)
