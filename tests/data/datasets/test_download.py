"""Every download here goes to a server on the loopback address that the test starts."""

import gzip
import hashlib
import http.server
import json
import threading

import numpy as np
import pytest
from data.readers.samples import ROWS, contents, expected, hub_parquet, put

from causal_jax.data.datasets import load, mnist, photographs
from causal_jax.errors import DownloadError

PAGE = b"<!DOCTYPE html><title>Quota exceeded</title>"


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if (answer := self.server.answers.get(self.path)) is None:
            self.send_error(404)
            return
        body, headers = answer if isinstance(answer, tuple) else (answer, {})
        self.send_response(302 if "Location" in headers else 200)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answers, server.requests = {}, []
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("HF_ENDPOINT", url)
        monkeypatch.setattr(mnist, "MIRRORS", (f"{url}/first", f"{url}/second"))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def pacs(tmp_path, monkeypatch):
    body = hub_parquet(tmp_path / "t.parquet").read_bytes()
    monkeypatch.setattr(photographs, "PACS_CHECKSUM", f"sha256:{hashlib.sha256(body).hexdigest()}")
    return f"/{photographs.PACS_FILE}", body


def test_pacs_is_fetched_once_and_again_if_the_copy_is_damaged(server, pacs, private_cache):
    path, body = pacs
    server.answers |= {path: (b"", {"Location": "/store"}), "/store": body}
    assert contents(load("pacs")) == contents(load("pacs")) == expected()
    assert server.requests == [path, "/store"]
    put(next(private_cache.rglob("*.parquet")), body[:-1])
    assert contents(load("pacs")) == expected()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda body: (body[:100], {"Content-Length": len(body)}), "IncompleteRead"),
        (lambda body: (b"ff\r\nabc", {"Transfer-Encoding": "chunked"}), "Connection broken"),
        (lambda body: body[::-1], "wrong checksum"),
        (lambda body: (PAGE, {"Content-Type": "text/html; charset=utf-8"}), "a web page"),
        (lambda body: None, "404"),
    ],
)
def test_a_bad_download_is_explained_and_not_kept(server, pacs, private_cache, spoil, message):
    path, body = pacs
    server.answers[path] = spoil(body)
    with pytest.raises(DownloadError, match=f"{message}.*--data"):
        load("pacs")
    assert not [path for path in private_cache.rglob("*") if path.is_file()]


def test_office_home_is_checked_against_the_hubs_checksums(server, tmp_path):
    api, siblings = "/api/datasets/flwrlabs/office-home?blobs=true", [{"rfilename": "README.md"}]
    for answer, message in [(PAGE, "not JSON"), (b"{}", "lists no Parquet files")]:
        server.answers[api] = answer
        with pytest.raises(DownloadError, match=message):
            load("office-home")
    for shard in range(3):
        name = f"data/train-0000{shard}-of-00003.parquet"
        body = hub_parquet(tmp_path / name, ROWS[shard::3]).read_bytes()
        siblings.append({"rfilename": name, "lfs": {"sha256": hashlib.sha256(body).hexdigest()}})
        server.answers[last := f"/datasets/flwrlabs/office-home/resolve/abc123/{name}"] = body
    server.answers[api] = json.dumps({"sha": "abc123", "siblings": siblings}).encode()

    server.answers[last] = body[::-1]
    with pytest.raises(DownloadError, match="wrong checksum"):
        load("office-home")
    server.answers, server.requests = {last: body}, []
    assert contents(load("office-home")) == contents(load("office-home")) == expected()
    assert server.requests == [last]


def test_mnist_falls_back_on_its_second_mirror(server, monkeypatch):
    pixels = np.arange(2 * 4 * 4, dtype=np.uint8).reshape(2, 4, 4)
    for name in mnist.CHECKSUMS:
        array = pixels if "images" in name else np.uint8([7, 3])
        header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
        body = gzip.compress(header + array.tobytes())
        monkeypatch.setitem(mnist.CHECKSUMS, name, f"md5:{hashlib.md5(body).hexdigest()}")
        server.answers |= {f"/first/{name}.gz": PAGE, f"/second/{name}.gz": body}
    np.testing.assert_equal(mnist.read_mnist(), ([*pixels] * 2, [7, 3, 7, 3], [0, 0, 1, 1]))


def test_the_real_mnist_files_have_our_checksums(server, real):
    for file in real("data/mnist").iterdir():
        server.answers[f"/first/{file.name}"] = file.read_bytes()
    images, labels, is_test = mnist.read_mnist()
    assert (images.shape, is_test.sum()) == ((70000, 28, 28), 10000)
    assert labels[[0, 1, 2, 60000]].tolist() == [5, 0, 4, 7]
