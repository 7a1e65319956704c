"""The two demos, which need none of the user's data."""

import contextlib
import functools
from pathlib import Path

from causal_jax._internal import progress, storage
from causal_jax._internal.wording import listed
from causal_jax.classifier.model import Classifier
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
    """Does what a user would: fits on drawn beetles, answers the questions, and fits again."""
    old = _earlier(out)
    again = old is not None and (old.dataset, old.classes) == ("beetles", list(beetles.KINDS))
    Output(out, again, then, with_model=True)  # Refuses a folder in use, before the long work.
    folder = beetles.write(storage.cache_folder() / "drawn" / str(seed) / "beetles", seed)
    progress.note(f"Drew spotted beetles, mostly on grass, and striped ones on sand, in {folder}")
    run = functools.partial(
        fit, folder, backbone=backbone, by="ground", columns=["domain=none"], seed=seed
    )
    progress.note(f"It asks about {listed(_asked(run()) or ['nothing'])}")
    progress.note("Only the beetle should count, so we ignore the background, and fit again")
    accept = _asked(run(ignore="background"))
    if accept:
        progress.note(f"What is left is of the beetle itself, so we accept {listed(accept)}")
    run(ignore="background", accept=accept, out=out, overwrite=again, then=then)


def _asked(model: Classifier) -> list[str]:
    cues = (each for key in ("shortcuts", "open", "waiting") for each in model.summary[key])
    return [cue["name"] for cue in cues if not cue["asked"]]


def _earlier(out: Path) -> Summary | None:
    """A demo replaces only an earlier run of itself."""
    with contextlib.suppress(OSError, InputError):
        return read_summary(out)[0]
    return None
