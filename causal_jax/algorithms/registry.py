"""Every method by its name, and the settings that it tries."""

import functools
import importlib
import re
import sys
import types
from collections.abc import Sequence
from pathlib import Path

from causal_jax.algorithms import (
    arm,
    casn,
    contrastive,
    coral,
    dann,
    erm,
    group_dro,
    irm,
    mixup,
    mldg,
    mmd,
    mtl,
    rsc,
    sagnet,
    sand_mask,
    vrex,
)
from causal_jax.algorithms.lda import LDA
from causal_jax.algorithms.linear import BalancedLinear
from causal_jax.algorithms.segment_pns.balanced import BalancedPNS, PartsPNS
from causal_jax.algorithms.segment_pns.method import SegmentPNS
from causal_jax.algorithms.segment_pns.tuned import TunedPNS
from causal_jax.errors import InputError, unknown
from causal_jax.training.method import Method
from causal_jax.training.setup import Setup

CONTROLS = ("all", "random", "bottom", "linear", "before")

_PAPER = SegmentPNS(objective="reconstruction", basis="raw", keep=3)
METHODS: dict[str, Method] = {
    "erm": erm.ERM(),
    "erm-linear": erm.LinearERM(),
    "erm-mlp": erm.ERM(head="mlp"),
    "erm-views": erm.ViewsERM(),
    "erm-balanced": BalancedLinear(),
    "lda": LDA(),
    "irm": irm.IRM(),
    "vrex": vrex.VREx(),
    "groupdro": group_dro.GroupDRO(),
    "mixup": mixup.Mixup(),
    "mldg": mldg.MLDG(),
    "coral": coral.CORAL(),
    "mmd": mmd.MMD(),
    "dann": dann.DANN(),
    "cdann": dann.CDANN(),
    "sand-mask": sand_mask.SANDMask(),
    "mtl": mtl.MTL(),
    "sagnet": sagnet.SagNet(),
    "arm": arm.ARM(),
    "rsc": rsc.RSC(),
    "casn": casn.CaSN(),
    "contrastive-feature": contrastive.ContrastiveFeature(),
    "cace-nd": contrastive.CACEND(),
    "cace-d": contrastive.CACED(),
    "cace-hard": contrastive.HardCACE(),
    "pns": SegmentPNS(),
    "pns-joint": SegmentPNS(ranking="joint"),
    "pns-paper": _PAPER,
    "pns-paper-joint": _PAPER.with_settings({"ranking": "joint"}),
    "pns-cace": SegmentPNS(encoder="cace-nd"),
    "pns-tuned": TunedPNS(),
    "pns-balanced": BalancedPNS(),
    "pns-parts": PartsPNS(),
}

_SUFFIX = re.compile(r"(.+)-(swad|auto|top(\d+))")


def register(name: str, method: Method) -> None:
    """Makes `method`, such as an instance of a `GradientMethod`, available as `name`."""
    if not isinstance(method, Method):
        raise InputError(
            f"{method!r} is not a method; pass an instance of a GradientMethod subclass"
        )
    if name in METHODS or not re.fullmatch(r"[a-z0-9][a-z0-9-]*", name):
        raise InputError(f"{name!r} is taken, or is not lower-case letters, digits and hyphens")
    METHODS[name] = method


def find(name: str) -> Method:
    """The method of this name.

    `-swad` after a name adds SWAD, and `-top4` or `-auto` after a `pns` method sets K*.
    `file.py:Class` and `module:Class` name a method from outside the package.

    >>> find("pns-top4").keep, find("coral-swad").swad
    (4, True)
    """
    if name in METHODS:
        return METHODS[name]
    if match := _SUFFIX.fullmatch(name):
        base, suffix, k = match.groups()
        method, change = find(base), {"swad": True} if suffix == "swad" else {"keep": k or "auto"}
        if change.keys() <= method.as_dict().keys() - set(method.unused(images=True)):
            return method.with_settings(change)
        raise InputError(f"{base} can't take -{suffix}; leave it off")
    if ":" in name:
        return _imported(name)
    base, _, control = name.rpartition("-")
    if control in CONTROLS and base.startswith("pns"):
        raise InputError(f"{name} is a control that {base} writes by itself; ask for {base}")
    raise unknown("method", name, METHODS)


def _imported(name: str) -> Method:
    place, _, attribute = name.rpartition(":")
    try:
        if place.endswith(".py"):
            path = Path(place).expanduser().absolute()
            module = _module(path, path.read_bytes())
        else:
            module = importlib.import_module(place)
        found = getattr(module, attribute)
    except (ImportError, OSError, AttributeError) as error:
        raise InputError(
            f"can't load the method {name}: {error}; give it as file.py:Class"
        ) from error
    if not (isinstance(found, type) and issubclass(found, Method)):
        raise InputError(f"{name} is not a subclass of causal_jax.algorithms.GradientMethod")
    return found()


@functools.cache
def _module(path: Path, source: bytes) -> types.ModuleType:
    """Runs a file once for each content that it has had."""
    sys.modules[f"_{path.stem}"] = module = types.ModuleType(f"_{path.stem}")
    module.__file__ = str(path)
    exec(compile(source, path, "exec"), vars(module))
    return module


def trials(name: str, setup: Setup, seed: int) -> list[Method]:
    """A method's default settings, and then random ones."""
    method, prefix = find(name).with_settings(setup.defaults, strict=False), f"{name}."
    method = method.with_settings(setup.own_defaults.get(type(method).__name__, {}))
    general = {key: value for key, value in setup.settings.items() if "." not in key}
    own = {k.removeprefix(prefix): v for k, v in setup.settings.items() if k.startswith(prefix)}
    fixed = method.with_settings(general, strict=False).with_settings(own)
    # Weights that a falling rate has brought to rest leave SWAD nothing to average.
    is_averaged = getattr(fixed, "swad", False) and "cosine" not in general | own
    method = fixed.with_settings({"cosine": False}) if is_averaged else fixed
    spaces = {**setup.search, **dict.fromkeys(general | own)}
    return [method.sample(seed, trial, spaces) for trial in range(setup.trials)]


def check(names: Sequence[str], setup: Setup, sources: int) -> None:
    """Refuses methods that can't run here, and settings that none of them has."""
    known = set()
    for name in names:
        method = trials(name, setup, 0)[0]
        method.check(name, sources, setup.trains_on_images)
        if setup.ignore:
            method.without_shortcuts(setup.trains_on_images)
        known |= {key for field in method.as_dict() for key in (field, f"{name}.{field}")}
    if strangers := [key for key in setup.settings if key not in known]:
        raise unknown("setting", strangers[0], sorted(k for k in known if "." not in k))
