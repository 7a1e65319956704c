"""Every download here goes to a server on the loopback address that the test starts."""

import gzip
import hashlib
import http.server
import threading

import numpy as np
import pytest

from causal_jax.data.datasets import mnist
from causal_jax.data.datasets.download import Remote, fetch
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
        monkeypatch.setattr(mnist, "MIRRORS", (f"{url}/first", f"{url}/second"))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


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
def test_a_bad_download_is_explained_and_not_kept(server, private_cache, spoil, message):
    body = bytes(range(256))
    server.answers["/first/x"] = spoil(body)
    remote = Remote("x", [f"{mnist.MIRRORS[0]}/x"], f"md5:{hashlib.md5(body).hexdigest()}")
    with pytest.raises(DownloadError, match=f"{message}.*--data"):
        fetch(remote, private_cache)
    assert not [path for path in private_cache.rglob("*") if path.is_file()]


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
