"""The two demos, which need none of the user's data."""

import contextlib
import functools
from pathlib import Path

from causal_jax._internal import progress, storage
from causal_jax._internal.wording import listed
from causal_jax.commands.fit import fit
from causal_jax.commands.output import LastStep, Output
from causal_jax.data import datasets
from causal_jax.data.datasets import beetles, multidomain
from causal_jax.errors import InputError
from causal_jax.results.result import read_summary
from causal_jax.results.summary import Summary

STEPS = 1200


def run_demo(out: Path, *, steps: int | None = None, seed: int = 0, then: LastStep) -> None:
    """Both stages of segment PNS on handwritten digits: fits on four shifts, and tests on four."""
    data, targets = datasets.load("digits"), multidomain.TARGETS
    old = _earlier(out)
    again = old is not None and (old.dataset, tuple(old.unseen)) == (data.name, targets)
    steps = STEPS if steps is None else steps
    fit(data, out=out, targets=targets, steps=steps, seed=seed, overwrite=again, then=then)


def run_shortcut_demo(
    out: Path, *, backbone: str | None = None, seed: int = 0, then: LastStep
) -> None:
    """Does what a user would: fits on drawn beetles, and fits again without whatever is found."""
    old = _earlier(out)
    again = old is not None and (old.dataset, old.classes) == ("beetles", list(beetles.KINDS))
    Output(out, again, then, with_model=True)  # Refuses a folder in use, before the long work.
    folder = beetles.write(storage.cache_folder() / "drawn" / str(seed) / "beetles", seed)
    progress.note(f"Drew spotted beetles, mostly on grass, and striped ones on sand, in {folder}")
    run = functools.partial(
        fit, folder, backbone=backbone, by="ground", columns=["domain=none"], seed=seed
    )
    first = Summary.from_json(run().summary)
    asked = [
        each.name
        for each in (*(first.shortcuts or ()), *(first.open or ()), *(first.waiting or ()))
    ]
    ignore = ["background"] * ("background" in asked)
    accept = [name for name in asked if name not in ignore]
    progress.note(
        f"It asks about {listed(asked or ['nothing'])}. We know that only the beetle should "
        "count, so "
        "we ignore the background, accept the rest, and fit again"
    )
    run(ignore=ignore, accept=accept, out=out, overwrite=again, then=then)


def _earlier(out: Path) -> Summary | None:
    """A demo replaces only an earlier run of itself."""
    with contextlib.suppress(OSError, InputError):
        return read_summary(out)[0]
    return None
