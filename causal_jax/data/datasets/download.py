"""Downloads that are verified before they are kept."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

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


def fetch_json(url: str) -> Any:
    """The answer of a web API."""
    import requests

    try:
        response = requests.get(url, timeout=30)
        response.raise_for_status()
        return response.json()
    except requests.RequestException as error:
        reason = "the answer is not JSON" if isinstance(error, ValueError) else error
        raise DownloadError(f"can't read {url} ({reason}). {_ADVICE}") from error
