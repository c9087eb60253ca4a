"""A loopback server with the Hugging Face hub's file routes, redirects and refusals."""

import hashlib
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

from mynah_cluster.engines.pocket.releases import GATED_REPO, RELEASES

TOKEN = "hf_accepted"
STALE_TOKEN = "hf_revoked"
_LARGE = (".safetensors", ".nemo")  # these live on another host


class MockHub(ThreadingHTTPServer):
    """The server, its files, the requests that it got, and the environment that selects it."""

    def __init__(self, scratch):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files = {}
        self.requests = []
        self.main = "1" * 40
        self.refused_repos = set()
        self.next_answers = []  # statuses to answer with, before it serves as usual
        self.env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}",
            "HF_HOME": str(scratch / "hf"),
            "HF_HUB_CACHE": str(scratch / "hf" / "hub"),
            "HF_TOKEN": "",
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_ETAG_TIMEOUT": "10",
            "HF_HUB_DISABLE_TELEMETRY": "1",
        }

    def add(self, file, source):
        self.files[file.repo, file.revision, file.path] = Path(source)

    def add_pocket(self, name, folder):
        release = RELEASES[name]
        self.add(release.gated_weights, folder / "model.safetensors")
        self.add(release.open_weights, folder / "model.safetensors")
        self.add(release.tokenizer, folder / "tokenizer.json")
        self.add(
            release.voice(release.language.default_voice), folder / "embeddings/alba.safetensors"
        )
        for voice in (folder / "embeddings").iterdir():
            self.add(release.voice(voice.stem), voice)

    def add_piper(self, name, graph):
        locale, voice, quality = name.split("-")
        path = f"{locale[:2]}/{locale}/{voice}/{quality}/{name}.onnx"
        self.files["rhasspy/piper-voices", "main", path] = graph
        self.files["rhasspy/piper-voices", "main", f"{path}.json"] = Path(f"{graph}.json")

    def downloads(self):
        return [path for method, path in self.requests if method == "GET"]

    def go_down(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    """Answers GET and HEAD for a file as the hub does."""

    def do_GET(self):
        hub = self.server
        hub.requests.append((self.command, self.path))
        from_storage = self.path.startswith("/storage/")
        repo, _, rest = unquote(self.path).removeprefix("/storage")[1:].partition("/resolve/")
        revision, _, path = rest.partition("/")
        commit = {"X-Repo-Commit": revision if len(revision) == len(hub.main) else hub.main}
        accepted = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        if hub.next_answers:
            return self.reply(hub.next_answers.pop(0), {})
        if self.headers.get("Authorization") == f"Bearer {STALE_TOKEN}":
            return self.reply(
                401, {"X-Error-Message": "Invalid credentials in Authorization header"}
            )
        if repo in hub.refused_repos:
            return self.reply(403, {})
        if repo == GATED_REPO and not (accepted or from_storage):
            return self.reply(401, {"X-Error-Code": "GatedRepo"})
        if (repo, revision, path) not in hub.files:
            return self.reply(404, commit | {"X-Error-Code": "EntryNotFound"})
        file = hub.files[repo, revision, path]
        size = (status := file.stat()).st_size
        # From the file's identity, since a model takes a second to hash.
        etag = f'"{hashlib.sha256(f"{path} {file} {status.st_mtime_ns}".encode()).hexdigest()}"'
        if path.endswith(_LARGE) and not from_storage:
            location = f"http://localhost:{hub.server_port}/storage{self.path}"
            linked = {"X-Linked-Etag": etag, "X-Linked-Size": size, "Location": location}
            return self.reply(302, commit | linked)
        return self.reply(200, commit | {"ETag": etag, "Content-Length": size}, file)

    do_HEAD = do_GET

    def reply(self, status, headers, file=None):
        self.send_response(status)
        for name, value in ({"Content-Length": 0} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if file and self.command == "GET":
            with file.open("rb") as body:
                self.connection.sendfile(body)

    def log_message(self, *arguments):
        pass


@contextmanager
def mock_hub(scratch):
    hub = MockHub(scratch)
    threading.Thread(target=hub.serve_forever, args=[0.02], daemon=True).start()
    try:
        yield hub
    finally:
        hub.go_down()
