import base64
import json
import shutil
import urllib.parse

import pytest

import voxmill
from loader_support import make_corpus
from shard_support import environment
from stores import HOST, Answer, Handler, serve, store_environment


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """A prepared dataset of 300 short files."""
    folder = tmp_path_factory.mktemp("source")
    voxmill.prepare(make_corpus(folder / "corpus", 300), folder / "data", unit="char")
    return folder / "data"


@pytest.fixture(scope="session")
def packed(source, tmp_path_factory):
    dest = tmp_path_factory.mktemp("packed") / "speech"
    voxmill.pack(source, dest, shard_size="1MB")
    return dest


@pytest.fixture
def web(packed, tmp_path):
    """A server with the packed dataset at /bucket/speech. Every provider's endpoint is this server."""
    root = tmp_path / "root"
    shutil.copytree(packed, root / "bucket" / "speech", ignore=shutil.ignore_patterns(".voxmill"))

    class Files(Handler):
        def log_message(self, *arguments):
            """It would mention each WebDAV request that it refuses."""

        def answer(self, body):
            path = root / urllib.parse.unquote(self.path).lstrip("/")
            if "forbidden" in path.parts:
                return Answer(403, {}, f"<Error><Code>Denied</Code>{self.headers}</Error>".encode())
            if self.path.endswith("/") and (path / "index.html").exists():
                return Answer(200, {}, (path / "index.html").read_bytes())
            if self.path.endswith("/") and path.is_dir():
                names = (urllib.parse.quote(it.name + "/" * it.is_dir()) for it in path.iterdir())
                return Answer(200, {}, "".join(f'<a href="{name}"></a>' for name in names).encode())
            if not path.is_file():
                return Answer(404, {}, b"")
            data = path.read_bytes()
            headers = {"ETag": f'"{hash(data)}"', "Last-Modified": self.date_time_string(0)}
            if not (asked := self.headers.get("Range")):
                return Answer(200, headers | {"Content-Length": str(len(data))}, data)
            first, last = map(int, asked.removeprefix("bytes=").split("-"))
            if first >= len(data):
                return Answer(416, {}, b"")
            last = min(last, len(data) - 1)
            return Answer(
                206, headers | {"Content-Range": f"bytes {first}-{last}/{len(data)}"}, data[first : last + 1]
            )

    with serve(Files) as server:
        endpoint = f"http://{HOST}:{server.server_port}"
        account = {"private_key": "", "private_key_id": "", "client_email": "", "disable_oauth": True}
        variables = store_environment(
            AWS_ENDPOINT_URL=endpoint,
            AWS_METADATA_ENDPOINT=endpoint,
            AWS_ACCESS_KEY_ID="untold-id",
            AWS_SECRET_ACCESS_KEY="untold-secret",
            AWS_SESSION_TOKEN="untold-token",
            GOOGLE_BASE_URL=endpoint,
            GOOGLE_SERVICE_ACCOUNT_KEY=json.dumps(account),
            AZURE_STORAGE_ENDPOINT=endpoint,
            AZURE_STORAGE_ACCOUNT_NAME="account",
            AZURE_STORAGE_ACCOUNT_KEY=base64.b64encode(b"untold-key").decode(),
        )
        server.folder, server.url = root / "bucket", f"{endpoint}/bucket"
        with environment(variables, tmp_path / "cache"):
            yield server
