"""A hub on the loopback address, which says that its large files are in Xet storage."""

import contextlib
import hashlib
import http.server
import json
import os
import re
import threading

CLIENT = """
import os, urllib.request
from huggingface_hub import file_download

def transfer(*, incomplete_path, xet_file_data, **_):  # Only Xet's own protocol is stood in for.
    address = f"{os.environ['HF_ENDPOINT']}/xet/{xet_file_data.file_hash}"
    urllib.request.urlretrieve(address, incomplete_path)

file_download.xet_get = transfer
"""
"""What a process runs first. All else is the real client, with its default settings."""


def digest(body, algorithm="sha256"):
    return hashlib.new(algorithm, body).hexdigest()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        files, headers = self.server.files, {}
        commit = (re.search("/([0-9a-f]{40})(/|$)", self.path) or [0, "c" * 40])[1]
        if "/xet/" in self.path:
            [body] = [b for b in files.values() if digest(b, "sha3_256") in self.path]
            body = self.server.spoil(body)
        elif "/resolve/" in self.path:
            if (
                body := files.get(name := self.path.split("/resolve/")[1].partition("/")[2])
            ) is None:
                self.send_error(404)
                return b""
            headers = {"ETag": digest(body, "sha1" if name.endswith(".json") else "sha256")}
            if not name.endswith(".json"):
                headers["X-Xet-Hash"] = digest(body, "sha3_256")
                headers["X-Xet-Refresh-Route"] = f"{self.server.address}/token"
        elif "/tree/" in self.path:
            body = json.dumps([_entry(*file) for file in files.items()]).encode()
        else:
            about = {"id": "x/y", "sha": commit, "siblings": [{"rfilename": n} for n in files]}
            body = json.dumps(about).encode()
        self.send_response(200)
        for key, value in (
            headers | {"X-Repo-Commit": commit, "Content-Length": len(body)}
        ).items():
            self.send_header(key, value)
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


def _entry(name, body):
    large = {"oid": digest(body), "size": len(body), "pointerSize": 134}
    about = {"type": "file", "path": name, "size": len(body), "oid": digest(body, "sha1")}
    return about | {"xetHash": digest(body, "sha3_256"), "lfs": large}


@contextlib.contextmanager
def serving(files, home):
    """Yields the server, whose `env` is that of a new user with no other hub to reach."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.spoil = files, bytes
        server.address = f"http://127.0.0.1:{server.server_port}"
        server.env = {k: v for k, v in os.environ.items() if not re.match("(?i)HF_|.*_proxy", k)}
        server.env |= {"HF_ENDPOINT": server.address, "HF_HOME": str(home)}
        server.env |= {"HF_HUB_DISABLE_TELEMETRY": "1"}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
