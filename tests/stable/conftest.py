import hashlib
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A hub on this machine that serves `folders` by id, or the status `failure`. It lists the files `sent`.

    `hiccups` gives the first HEAD or GET a status of its own, or with None no answer before the client's timeout.

    A `mirror` does not say why a file is missing. The client tries again without a pause.
    """
    from huggingface_hub import constants

    state = SimpleNamespace(folders={}, sent=[], failure=None, hiccups={}, mirror=False)

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            if self.command in state.hiccups:
                status = state.hiccups.pop(self.command)
                return self.send_error(status) if status else self.rfile.read()
            repository, _, rest = self.path[1:].partition("/resolve/")
            folder, name = state.folders.get(repository), rest.partition("/")[2]
            error = "RepoNotFound" if not folder else None if (folder / name).is_file() else "EntryNotFound"
            body = b"" if error or state.failure else (folder / name).read_bytes()
            self.send_response(state.failure or (404 if error else 200))
            headers = {"X-Repo-Commit": "c" * 40, "ETag": hashlib.sha1(body).hexdigest(), "Content-Length": len(body)}
            if error and state.mirror:
                del headers["X-Repo-Commit"]
            for key, value in (
                headers | ({"X-Error-Code": error} if error and not (state.failure or state.mirror) else {})
            ).items():
                self.send_header(key, str(value))
            self.end_headers()
            if self.command == "GET" and body:
                state.sent.append(name)
                self.wfile.write(body)

        do_GET = do_HEAD

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        settings = {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr("huggingface_hub.utils._http.time", SimpleNamespace(**vars(time) | {"sleep": bool}))
        monkeypatch.setattr("mvalign.pretrained.hub.sleep", bool)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("MVALIGN_CLIP", raising=False)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield state
        server.shutdown()
