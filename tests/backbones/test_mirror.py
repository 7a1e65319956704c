"""The hub's real client, against a mirror on the loopback address that sends bare HTTP errors."""

import functools
import hashlib
import http.server
import threading

import huggingface_hub
import pytest
from tiny_backbones import write_tiny_backbone

from causal_jax.backbones.hub import load_backbone
from causal_jax.errors import DownloadError


class Handler(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        file = self.server.folder / self.path.rpartition("/")[2]
        if not file.exists():
            self.send_error(self.server.refusal)
            return b""
        body = file.read_bytes()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", "c" * 40)
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(monkeypatch, tmp_path):
    """It holds a checkpoint with no `preprocessor_config.json`, as timm's are."""
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder, server.refusal = write_tiny_backbone(tmp_path / "tiny", "dinov2"), 404
        (server.folder / "preprocessor_config.json").unlink()
        client = functools.partial(
            huggingface_hub.hf_hub_download,
            endpoint=f"http://127.0.0.1:{server.server_port}",
            cache_dir=tmp_path / "hub",
            token=False,
        )
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", client)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_checkpoint_needs_only_the_files_that_it_has(mirror):
    assert load_backbone("some/model").fingerprint() == load_backbone(mirror.folder).fingerprint()


def test_a_file_that_is_refused_is_not_taken_to_be_absent(mirror):
    mirror.refusal = 403  # The usual normalisation would be used in place of the model's own.
    with pytest.raises(DownloadError, match="HTTP 403"):
        load_backbone("some/model")


def test_an_unknown_name_says_so(mirror):
    (mirror.folder / "config.json").unlink()
    with pytest.raises(DownloadError, match=r"HTTP 404.*check the name"):
        load_backbone("some/model")
