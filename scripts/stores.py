"""Object stores for tests and benchmarks: a real S3 server, and a proxy that misbehaves on request.

Everything listens on 127.0.0.1 only.
"""

import contextlib
import http.client
import io
import json
import os
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from environments import conda_env

HOST = "127.0.0.1"
BUCKET = "speech"
ACCESS_KEY, SECRET_KEY = "test-access-key", "test-secret-key"


def store_environment(**settings: str) -> dict[str, str]:
    """This process's environment, without its own stores, credentials, profiles and proxies."""
    others = (
        "AWS_",
        "AZURE_",
        "GOOGLE_",
        "SERVICE_ACCOUNT",
        "VOXMILL_CACHE_",
        "VOXMILL_OUTAGE_",
        "VOXMILL_STALL_",
    )
    kept = {k: v for k, v in os.environ.items() if not k.startswith(others) and "proxy" not in k.lower()}
    return kept | {"AWS_CONFIG_FILE": os.devnull, "AWS_SHARED_CREDENTIALS_FILE": os.devnull} | settings


def s3_environment(port: int) -> dict[str, str]:
    """With both an endpoint and keys, a client has no reason to ask any other address."""
    endpoint = f"http://{HOST}:{port}"
    return store_environment(
        AWS_ENDPOINT_URL=endpoint, AWS_ACCESS_KEY_ID=ACCESS_KEY, AWS_SECRET_ACCESS_KEY=SECRET_KEY
    )


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


def _status(port: int, method: str, path: str) -> int | None:
    with contextlib.closing(http.client.HTTPConnection(HOST, port, timeout=30)) as connection:
        try:
            connection.request(method, path, b"ready" if method == "PUT" else None)
            return connection.getresponse().status
        except OSError:
            return None


@contextlib.contextmanager
def seaweedfs(folder: Path) -> Iterator[int]:
    """Runs SeaweedFS with its data in `folder`, and yields the port of its S3 service."""
    weed = conda_env("seaweedfs", ["seaweedfs=4.18"]) / "bin" / "weed"
    keys = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    identity = {"name": "test", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    flags: dict[str, object] = {
        "dir": ".",
        "ip": HOST,
        "ip.bind": HOST,
        "s3.ip.bind": HOST,
        "metricsIp": HOST,
    }
    flags |= {"master.telemetry": "false", "master.peers": "none", "master.volumeSizeLimitMB": 256}
    flags |= {"s3": "true", "s3.config": "s3.json", "s3.port.iceberg": 0, "volume.max": 32, **ports}
    flags |= {"filer.localSocket": "filer.sock", "s3.localSocket": "s3.sock"}
    command = [str(weed), "server", *(f"-{name}={value}" for name, value in flags.items())]
    with (
        (folder / "log").open("wb") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, env=store_environment()) as server,
    ):
        try:
            deadline, first = time.monotonic() + 120, f"/buckets/{BUCKET}/ready"
            while _status(ports["filer.port"], "PUT", first) != 201 or not _status(
                ports["s3.port"], "GET", "/"
            ):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"SeaweedFS did not start:\n{(folder / 'log').read_text()}")
                time.sleep(0.1)
            yield ports["s3.port"]
        finally:
            server.kill()


@dataclass
class Answer:
    status: int
    headers: dict[str, str]
    body: bytes


class Handler(BaseHTTPRequestHandler):
    """Sends what `answer` gives, after the server's delay and with its next fault."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Server"

    def answer(self, body: bytes) -> Answer:
        raise NotImplementedError

    def pieces(self, size: int) -> Iterator[int]:
        """The sizes in which a body moves: all at once, or with the server's pause after each tenth."""
        pause = self.server.pause(self)
        step = size // 10 + 1 if pause else max(size, 1)
        for start in range(0, size, step):
            yield min(step, size - start)
            time.sleep(pause)

    def respond(self) -> None:
        sent = b"".join(
            self.rfile.read(size) for size in self.pieces(int(self.headers.get("Content-Length", 0)))
        )
        self.server.requests.append((self.command, self.path))
        time.sleep(self.server.delay)
        fault = self.server.fault(self)
        self.close_connection = fault in ("drop", "cut", "silence", "stall")
        if fault == "silence":
            self.server.closed.wait()
        if fault in ("drop", "silence"):
            return
        if fault == "503":
            fault = Answer(503, {}, b"")
        answer = fault if isinstance(fault, Answer) else self.answer(sent)
        body = answer.body
        if fault == "short" and answer.status == 206:
            body = body[: len(body) // 2]
        self.send_response_only(answer.status)
        for name, value in answer.headers.items():
            if name.lower() not in ("content-length", "transfer-encoding", "connection"):
                self.send_header(name, value)
        length = answer.headers.get("Content-Length", "0") if self.command == "HEAD" else str(len(body))
        self.send_header("Content-Length", length)
        self.end_headers()
        if self.command == "HEAD":
            return
        if fault in ("cut", "stall") and self.command == "GET":
            body = body[: len(body) // 2]
        unsent = io.BytesIO(body)
        for size in self.pieces(len(body)):
            self.wfile.write(unsent.read(size))
        if fault == "stall":
            self.server.closed.wait()

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = respond


class Server(ThreadingHTTPServer):
    """`fault` gives each request None, an answer to send instead, or one of these:

    drop, silence   no answer, and the connection closes or stays open
    cut, stall      half of the body, and the connection closes or stays open
    short           half of a range, under a length that agrees
    503             that status
    """

    request_queue_size = 512
    block_on_close = False

    def __init__(self, handler: type[Handler]) -> None:
        super().__init__((HOST, 0), handler)
        self.delay = 0.0
        self.fault: Callable[[Handler], Answer | str | None] = lambda request: None
        self.pause: Callable[[Handler], float] = lambda request: 0
        self.closed = threading.Event()
        self.requests: list[tuple[str, str]] = []

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Clients hang up on requests that they no longer need."""


@contextlib.contextmanager
def serve(handler: type[Handler]) -> Iterator[Server]:
    with Server(handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.closed.set()
            server.shutdown()


def proxy(port: int) -> contextlib.AbstractContextManager[Server]:
    """A server that passes requests on, unchanged, to another port."""

    class Forward(Handler):
        def setup(self) -> None:
            super().setup()
            self.upstream = http.client.HTTPConnection(HOST, port)

        def finish(self) -> None:
            self.upstream.close()
            super().finish()

        def answer(self, body: bytes) -> Answer:
            self.upstream.request(self.command, self.path, body or None, dict(self.headers))
            response = self.upstream.getresponse()
            return Answer(response.status, dict(response.headers), response.read())

    return serve(Forward)
