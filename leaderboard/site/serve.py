"""A local preview of the site that follows changes to the board."""

import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from validator.errors import BoardFailure


def _fingerprint(root: Path, previewed: Sequence[Path]) -> set[tuple[Path, int, int]]:
    found = set()
    patterns = ("mkdocs.yml", "docs/**/*", "submissions/*/*/*.json", "suites/*/*.json")
    for folder, pattern in [*((root, pattern) for pattern in patterns), *((folder, "*.json") for folder in previewed)]:
        for path in folder.glob(pattern):
            with suppress(FileNotFoundError):
                status = path.stat()
                found.add((path, status.st_mtime_ns, status.st_size))
    return found


@contextmanager
def preview(
    root: Path, host: str, port: int, build: Callable[[Path], None], previewed: Sequence[Path] = ()
) -> Iterator[ThreadingHTTPServer]:
    """Yield a server, not yet started, for a temporary folder. `build` fills it now, and after each change."""
    lock, built_from = threading.Lock(), None

    def refresh() -> None:
        nonlocal built_from
        with lock:
            if (now := _fingerprint(root, previewed)) != built_from:
                built_from = now
                build(site)

    class Handler(SimpleHTTPRequestHandler):
        def __init__(self, *args: Any) -> None:
            super().__init__(*args, directory=str(site))

        def do_GET(self) -> None:
            if self.path.partition("?")[0].endswith(("/", ".html")):
                refresh()
            with suppress(ConnectionError):  # The browser has gone on to another page.
                super().do_GET()

        def end_headers(self) -> None:
            self.send_header("Cache-Control", "no-store")
            super().end_headers()

        def log_message(self, format: str, *args: Any) -> None:
            """Log nothing, because a line for each file would bury the build's messages."""

    try:
        server = ThreadingHTTPServer((host, port), Handler)
    except OSError as error:
        raise BoardFailure(f"Cannot listen on {host}:{port} ({error.strerror}). Try another --port.") from None
    with server, tempfile.TemporaryDirectory(prefix="advboard-serve-") as folder:
        site = Path(folder) / "site"
        refresh()
        yield server
