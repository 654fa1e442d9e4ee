"""The Hugging Face Hub on this machine: one port for the Hub, and another for the host of its links.

tests/full/shards/test_hub_peers.py has `huggingface_hub` and `datasets` read it.
"""

import contextlib
import hashlib
import json
import re
import threading
import time
import uuid
from urllib.parse import parse_qs, quote, unquote, urlsplit

from shard_support import environment
from stores import HOST, Answer, Handler, serve, store_environment

TOKEN = "hf_untold_token"
URL = "hf://datasets/me/speech"
#: A dataset card with two configurations, whose files' names say nothing of their splits.
CARD = """---
configs:
- config_name: de
  data_files:
  - {split: train, path: "de/a-*"}
  - {split: test, path: "de/b-*"}
- config_name: fr
  data_files: "fr/**"
---
"""
#: Git itself holds these, and the Hub serves them. Any other file is behind a signed link.
IN_GIT = (".md", ".json", ".jsonl", ".csv", ".tsv", ".txt", ".list")
API = re.compile(r"/api/(datasets|models)/([^/]+/[^/]+)(?:/(revision|tree|paths-info)/([^/]+)(?:/(.*))?)?")
RESOLVE = re.compile(r"(?:/(datasets))?/([^/]+/[^/]+)/resolve/([^/]+)/(.+)")


def oid(path, data):
    if path.endswith(IN_GIT):
        return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
    return hashlib.sha256(data).hexdigest()


def refusal(status, code, **headers):
    return Answer(status, {"X-Error-Code": code} | headers, b"{}")


def as_json(value, **headers):
    return Answer(200, {"Content-Type": "application/json"} | headers, json.dumps(value).encode())


def with_range(data, asked, headers):
    if not asked:
        return Answer(200, headers | {"Content-Length": str(len(data))}, data)
    first, last = asked.removeprefix("bytes=").split("-")
    first, last = int(first), min(int(last or len(data)), len(data) - 1)
    if first >= len(data):
        return Answer(416, {}, b"")
    return Answer(
        206, headers | {"Content-Range": f"bytes {first}-{last}/{len(data)}"}, data[first : last + 1]
    )


class Hub:
    """`server` is the Hub, all of whose requests are counted, and `cdn` the other host."""

    def __init__(self):
        self.commits, self.references, self.access = {}, {}, {}
        self.page_size = 7
        #: Each link's file, the range that it was signed for, and how many uses it has left.
        self.links, self.link_uses = {}, 10**9
        #: The requests for files that a window of one second allows, and how many have been refused.
        self.quota, self.refused = None, 0
        self.window = (0.0, 0)
        self.tokens_at_cdn = []
        self.lock = threading.Lock()

    def push(self, name, files, revision="main", kind="datasets", access="public"):
        """Makes a commit of a folder, or of bytes by path. `access` may be "private" or "gated"."""
        if not isinstance(files, dict):
            found = (path for path in files.rglob("*") if path.is_file() and ".voxmill" not in path.parts)
            files = {str(path.relative_to(files)): path.read_bytes() for path in found}
        commit = hashlib.sha1(uuid.uuid4().bytes).hexdigest()
        self.commits[kind, name, commit] = files
        self.references[kind, name, revision], self.access[kind, name] = commit, access
        return commit

    def counted(self):
        """The requests since the last call."""
        requests, self.server.requests = self.server.requests, []
        return [unquote(path) for _, path in requests]

    def answer(self, request, body):
        url = urlsplit(request.path)
        api, file = API.fullmatch(url.path), RESOLVE.fullmatch(url.path)
        if not (api or file):
            return Answer(404, {}, b"")
        kind, name, action, revision, path = (
            api.groups() if api else (*file.groups()[:2], None, *file.groups()[2:])
        )
        kind, revision, path = kind or "models", unquote(revision or "main"), unquote(path or "")
        access, has_token = (
            self.access.get((kind, name)),
            request.headers["Authorization"] == f"Bearer {TOKEN}",
        )
        if access is None or (access == "private" and not has_token):
            return refusal(404 if has_token else 401, "RepoNotFound")
        commit = self.references.get((kind, name, revision), revision)
        if (files := self.commits.get((kind, name, commit))) is None:
            return refusal(404, "RevisionNotFound")
        if action == "tree":
            return self.tree(files, path, url)
        if action == "paths-info":
            wanted = parse_qs(body.decode())["paths"]
            return as_json([entry for entry in self.entries(files) if entry["path"] in wanted])
        if api:
            return as_json({"id": name, "sha": commit, "siblings": [{"rfilename": path} for path in files]})
        if access == "gated" and not has_token:
            return refusal(401, "GatedRepo")
        return self.within_quota(lambda: self.resolve(request, commit, files, path))

    def entries(self, files):
        folders = {path[: found.start()] for path in files for found in re.finditer("/", path)}
        entries = [
            {"type": "directory", "path": path, "oid": "0" * 40, "size": 0} for path in sorted(folders)
        ]
        for path, data in sorted(files.items()):
            entries.append({"type": "file", "path": path, "size": len(data), "oid": oid(".txt", data)})
            if not path.endswith(IN_GIT):
                entries[-1]["lfs"] = {"oid": oid(path, data), "size": len(data), "pointerSize": 130}
        return entries

    def tree(self, files, folder, url):
        query, prefix = parse_qs(url.query), folder and folder + "/"
        recursive, first = query.get("recursive", [""])[0].lower() == "true", int(query.get("cursor", [0])[0])
        entries = [entry for entry in self.entries(files) if entry["path"].startswith(prefix)]
        entries = [entry for entry in entries if recursive or "/" not in entry["path"][len(prefix) :]]
        if not entries:
            return refusal(404, "EntryNotFound")
        end = first + self.page_size
        link = f'<{self.endpoint}{url.path}?recursive={recursive}&cursor={end}>; rel="next"'
        return as_json(entries[first:end], **({"Link": link} if end < len(entries) else {}))

    def within_quota(self, answer):
        if self.quota is None:
            return answer()
        with self.lock:
            began, used = self.window if time.monotonic() < self.window[0] + 1 else (time.monotonic(), 0)
            self.window, self.refused = (began, used + 1), self.refused + (used >= self.quota)
        given = answer() if used < self.quota else Answer(429, {}, b"")
        # The seconds that are left are rounded down.
        given.headers["RateLimit"] = f'"resolvers";r={max(self.quota - used - 1, 0)};t=0'
        return given

    def resolve(self, request, commit, files, path):
        headers = {"X-Repo-Commit": commit}
        if path not in files:
            return refusal(404, "EntryNotFound", **headers)
        data, etag = files[path], f'"{oid(path, files[path])}"'
        if path.endswith(IN_GIT):
            return with_range(data, request.headers["Range"], headers | {"ETag": etag})
        signature = f"untold{uuid.uuid4().hex}"
        self.links[signature] = [data, request.headers["Range"], self.link_uses]
        link = f"http://{HOST}:{self.cdn.server_port}/{quote(path)}?Signature={signature}"
        return Answer(
            302, headers | {"Location": link, "X-Linked-Etag": etag, "X-Linked-Size": str(len(data))}, b""
        )

    def follow(self, request):
        with self.lock:
            self.tokens_at_cdn += request.headers.get_all("Authorization", [])
            link = self.links.get(request.path.rpartition("Signature=")[2])
            if not link or link[2] <= 0 or link[1] not in (None, request.headers["Range"]):
                return Answer(403, {}, f"<Error><Code>AccessDenied</Code>{request.path}</Error>".encode())
            link[2] -= 1
        return with_range(link[0], request.headers["Range"], {"ETag": '"0"'})


@contextlib.contextmanager
def running(folder):
    """A `Hub`, at which the environment points, with all caches in `folder`."""
    hub = Hub()

    class Front(Handler):
        def answer(self, body):
            return hub.answer(self, body)

    class Links(Handler):
        def answer(self, body):
            return hub.follow(self)

    with serve(Front) as hub.server, serve(Links) as hub.cdn:
        hub.endpoint, hub.home = f"http://{HOST}:{hub.server.server_port}", folder / "huggingface"
        others = ("HF_", "HUGGING", "TRANSFORMERS_")
        kept = {name: value for name, value in store_environment().items() if not name.startswith(others)}
        with environment(kept | {"HF_ENDPOINT": hub.endpoint, "HF_HOME": str(hub.home)}, folder):
            yield hub
