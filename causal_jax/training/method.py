"""What every method declares, whether it is one training loop or several stages."""

import hashlib
import inspect
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

from causal_jax.errors import InputError
from causal_jax.training.fitted import Fitted
from causal_jax.training.settings import Settings
from causal_jax.training.setup import Setup
from causal_jax.training.workspace import Workspace


class Method(Settings):
    """Settings, and how to fit a classifier with them.

    Most methods are one training loop, and subclass `GradientMethod`. The others override `fit`.
    """

    version: ClassVar[int] = 1
    """Raise it when a change gives other results, so that older ones are not reused."""
    least_sources: ClassVar[int] = 1
    takes: ClassVar[str] = "both"
    """Whether the method trains on `features`, `images` or `both`."""
    reads_parts: ClassVar[bool] = False
    """Whether its audit cuts the images into parts."""
    loops: ClassVar[int] = 1
    """How many times one fit takes the budget's steps."""
    _own_code: ClassVar[str] = ""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if not cls.__module__.startswith("causal_jax."):
            cls._own_code = hashlib.sha256(cls._own_code.encode() + _code(cls)).hexdigest()[:12]

    @property
    def revision(self) -> str:
        """The version and, for a method from outside the package, a digest of its code."""
        version = f"{self.version}-swad" if getattr(self, "swad", False) else str(self.version)
        return f"{version}+{self._own_code}" if self._own_code else version

    def fit(self, workspace: Workspace) -> Fitted:
        """Fits a classifier on `workspace.sources`."""
        raise NotImplementedError

    def with_controls(self, fitted: Fitted, workspace: Workspace) -> Fitted:
        """Adds the controls to a result of `fit`. Only the trial that is chosen needs them."""
        return fitted

    @property
    def removes(self) -> bool:
        """Whether a shortcut that the audit finds safe to remove is removed unasked."""
        return False

    @property
    def is_solved(self) -> bool:
        """Whether it is solved on features in moments, with no steps to checkpoint."""
        return False

    def is_worth_tuning(self, sources: int) -> bool:
        """Whether its random settings can give another classifier."""
        return True

    def unused(self, images: bool) -> tuple[str, ...]:
        """The parts of the budget, and the settings, that have no effect."""
        return ("steps", "batch_size")

    def steps_taken(self, setup: Setup) -> dict[str, int]:
        """The gradient steps of each stage of one fit. A method that is solved has none."""
        return {}

    def without_shortcuts(self, images: bool) -> "Method":
        """The method that trains with `Dataset.offsets` in this one's place."""
        raise InputError(
            f"{type(self).__name__} trains no classifier by cross-entropy, so it can't ignore "
            "anything; leave out --method, or use erm"
        )

    def check(self, name: str, sources: int, images: bool) -> None:
        """Refuses a task that the method can't learn from, before any long work starts."""
        if sources < self.least_sources:
            raise InputError(
                f"{name} compares source domains, so it needs at least {self.least_sources} and "
                f"has {sources}; add a source, or use a method that needs no domain labels: "
                "cace-nd, pns or erm"
            )
        if self.takes == "images" and not images:
            raise InputError(f"{name} trains on images; give images, with --backbone none")
        if self.takes == "features" and images:
            raise InputError(f"{name} trains on features; use a frozen backbone, or use erm")


def _code(cls: type) -> bytes:
    """The whole file that defines `cls` or, in a notebook, what its functions compiled to."""
    if (file := getattr(inspect.getmodule(cls), "__file__", None)) and Path(file).is_file():
        return Path(file).read_bytes()

    def parts(code: types.CodeType) -> Iterator[Any]:
        yield code.co_code, code.co_names
        for constant in code.co_consts:
            yield from parts(constant) if inspect.iscode(constant) else [constant]

    own = (f for name, f in vars(cls).items() if inspect.isfunction(f) and name[:2] != "__")
    return repr([list(parts(function.__code__)) for function in own]).encode()
