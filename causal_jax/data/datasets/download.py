"""Downloads that are verified before they are kept."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from causal_jax._internal import storage
from causal_jax.errors import DownloadError

_ADVICE = "Try again, or give your own copy with --data"


class Remote(NamedTuple):
    """A file, the addresses that serve it, and its checksum as `algorithm:digest`."""

    name: str
    urls: Sequence[str]
    checksum: str


def fetch(remote: Remote, folder: Path) -> Path:
    """The verified file in `folder`, downloaded unless it is there already."""
    import pooch
    import requests

    failures = []
    for url in remote.urls:
        try:
            return Path(pooch.retrieve(url, remote.checksum, remote.name, folder))
        except requests.RequestException as error:
            failures.append(f"{url}: {error}")
        except ValueError:
            failures.append(f"{url}: it has the wrong checksum, and may be a web page")
        except OSError as error:
            raise storage.cannot_write(folder / remote.name, error) from error
    raise DownloadError(
        f"can't download {remote.name}, and nothing was kept ({'; '.join(failures)}). {_ADVICE}"
    )


def fetch_shards(repository: str, revision: str | None) -> Path:
    """The folder of a hub dataset's Parquet files. With no network, an earlier copy serves."""
    from huggingface_hub import snapshot_download

    try:
        copy = snapshot_download(
            repository, repo_type="dataset", revision=revision, allow_patterns="data/*.parquet"
        )
    except Exception as error:  # The hub's client raises its HTTP library's own errors too.
        raise DownloadError(f"can't download {repository} ({error}). {_ADVICE}") from error
    # The client files each download under the SHA-256 that the hub states, but doesn't check it.
    for shard in Path(copy).glob("data/*.parquet"):
        if shard.is_symlink() and storage.checksum(shard) != shard.resolve().name:
            shard.resolve().unlink()
            raise DownloadError(f"{shard.name} of {repository} has the wrong checksum. {_ADVICE}")
    return Path(copy, "data")
