"""Servers on this machine's loopback, and a guard that lets a test reach nothing else."""

import json
import os
import re
import sys
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

HOST = "127.0.0.1"
PORTS = "ADVBOARD_TEST_PORTS"
"""While this variable is set, only the loopback ports that it lists can be reached. Child processes inherit it."""


def _guard(event, args):
    if event not in ("socket.connect", "socket.getaddrinfo") or PORTS not in os.environ:
        return
    address = args[1] if event == "socket.connect" else args[:2]
    if isinstance(address, tuple) and (address[0] != HOST or str(address[1]) not in os.environ[PORTS].split(",")):
        # Not an OSError, so that no client takes it for an outage.
        raise SystemExit(f"A test tried to reach {address}.")


sys.addaudithook(_guard)


@dataclass
class Request:
    method: str
    path: str
    query: dict
    token: str
    body: bytes
    target: str
    """The path with its query, as it was sent."""


@dataclass
class Reply:
    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


class Fail(Exception):
    def __init__(self, status, code=None):
        self.reply = Reply({"error": code or "no"}, status, {"X-Error-Code": code} if code else {})


@dataclass
class Fault:
    """Answers `status` to the next `times` requests that match. With `late`, the request is carried out first."""

    pattern: str
    status: int
    times: float
    late: bool


class Server:
    """A subclass lists `ROUTES` as {"METHOD /path pattern": name of its method}."""

    def __init__(self):
        self.log, self.faults, self.lock = [], [], threading.Lock()
        self.http = ThreadingHTTPServer((HOST, 0), _Handler)
        self.http.app, self.port = self, self.http.server_port
        self.url = f"http://{HOST}:{self.port}"
        threading.Thread(target=self.http.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.http.shutdown()
        self.http.server_close()

    def fail(self, pattern, status, times=float("inf"), late=False):
        self.faults.append(Fault(pattern, status, times, late))

    def count(self, pattern):
        return sum(bool(re.search(pattern, line)) for line in self.log)

    def answer(self, request):
        line = f"{request.method} {request.path}"
        self.log.append(line)
        fault = next((fault for fault in self.faults if fault.times > 0 and re.search(fault.pattern, line)), None)
        if fault is None or fault.late:
            with self.lock:
                reply = self._route(line, request)
        if fault:
            fault.times -= 1
            return Fail(fault.status).reply
        return reply

    def _route(self, line, request):
        try:
            for pattern, name in self.ROUTES.items():
                if match := re.fullmatch(pattern, line):
                    reply = getattr(self, name)(request, *(unquote(part or "") for part in match.groups()))
                    return reply if isinstance(reply, Reply) else Reply(reply)
            raise Fail(404)
        except Fail as fail:
            return fail.reply


class _Handler(BaseHTTPRequestHandler):
    def handle_any(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Transfer-Encoding") == "chunked":
            while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
                body += chunk
        token = self.headers.get("Authorization", "").rpartition(" ")[2]
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), token, body, self.path)
        reply = self.server.app.answer(request)
        data = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in {"Content-Length": len(data), **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = handle_any

    def log_message(self, *args):
        pass
