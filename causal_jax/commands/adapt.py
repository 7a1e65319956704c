"""`site` and `adapt`: whether a model can be used at a new site, and a model for that site."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from causal_jax._internal import storage
from causal_jax._internal.provenance import provenance
from causal_jax._internal.wording import flag, listed, recording, some, warn
from causal_jax.classifier import adaptation, new_site
from causal_jax.classifier.loading import is_of_one_label, load_one
from causal_jax.classifier.model import Classifier
from causal_jax.classifier.reference import Recalibration
from causal_jax.classifier.threshold import positive_for, threshold_for
from causal_jax.classifier.unseen import unseen_by
from causal_jax.commands import stages
from causal_jax.commands.evaluate import labelled_for
from causal_jax.commands.options import Reading
from causal_jax.commands.output import LastStep, Output
from causal_jax.data import model_inputs
from causal_jax.data.readers import Columns, Data, memory, names
from causal_jax.data.readers.options import Options
from causal_jax.data.readers.tasks import positive_of
from causal_jax.data.record import Dataset, Subset
from causal_jax.data.seen import Seen
from causal_jax.errors import InputError, unknown
from causal_jax.evidence.examples import Examples
from causal_jax.results.clinical import Adaptation, SiteCheck
from causal_jax.results.result import Result
from causal_jax.results.summary import Summary

FEWEST_LABELLED = 10
Prevalence = float | Mapping[str, float] | None


def site(
    run: Classifier | str | os.PathLike,
    data: Any,
    *,
    columns: Columns = None,
    encoding: str | None = None,
    skip_unreadable: bool = False,
) -> SiteCheck:
    """Sets a new site's examples against those that the model knows. It needs no labels."""
    model = run if isinstance(run, Classifier) else load_one(run)
    new_site.reference_of(model)
    found = _unlabelled(data, Reading(None, columns, encoding, skip_unreadable))
    return new_site.checked(model, found, model.probabilities(found))


def adapt(
    run: Classifier | str | os.PathLike,
    data: Any = None,
    *,
    out: str | os.PathLike | None = None,
    prevalence: Prevalence = None,
    unlabelled: bool = False,
    sensitivity: float | None = None,
    columns: Columns = None,
    encoding: str | None = None,
    skip_unreadable: bool = False,
    overwrite: bool = False,
    then: LastStep | None = None,
) -> Classifier:
    """A model whose probabilities suit one site. If its own check can't back that, it is unchanged.

    Args:
        data: the site's examples, as `predict` or `fit` takes them. If they have labels, they
            should be a random sample.
        prevalence: the share of the positive class there, or of each class by name.
        unlabelled: whether to leave any labels unread, and estimate the shares.
        sensitivity: chooses a new threshold, on the labelled examples.

    The other arguments are those of `fit`.
    """
    model = run if isinstance(run, Classifier) else load_one(run)
    even, shares = new_site.reference_of(model).even, _shares(prevalence, model.classes)
    if data is None and shares is None:
        raise InputError("give the site's images, or its --prevalence, or both")
    if out and not isinstance(run, Classifier) and storage.as_path(out).resolve() in _homes(run):
        raise InputError("the adapted model would replace the original; choose another --out")
    output = Output(out, overwrite, then, with_model=True)
    reading = Reading(None, columns, encoding, skip_unreadable)
    with recording() as said:
        labelled = None if unlabelled or data is None else _labelled(model, data, reading)
    if sensitivity is not None:
        positive_for(model.classes, sensitivity)
        if labelled is None:
            raise InputError("--sensitivity needs labelled examples from the site; give some")
    found = labelled or (None if data is None else _unlabelled(data, reading))
    chances = None if found is None else model.probabilities(found)
    check = None if found is None or chances is None else new_site.checked(model, found, chances)

    if labelled and chances is not None:
        adapted, record = _from_labels(model, Examples(labelled, chances, rule=model.rule), shares)
    elif shares is not None:
        adapted = adaptation.changed(model, even.at(shares))
        record = Adaptation("a known prevalence", True)
    else:
        assert check is not None
        adapted, record = _from_estimates(model, even, check)
    summary = Summary.from_json(model.summary).of_model_alone(
        dataset=found.name if found else "a new site",
        concerns=[],
        notes=said,
        temperature=adapted.temperature,
        adaptation=record.replace(site=check),
    )
    if sensitivity is not None and labelled:
        threshold = threshold_for(Examples(labelled, adapted.probabilities(labelled)), sensitivity)
        adapted = dataclasses.replace(adapted, cutoffs=threshold.cutoffs(model.classes))
        summary = summary.replace(threshold=threshold)
    elif summary.threshold and adapted.cutoffs:
        value = adapted.cutoffs[model.classes.index(summary.threshold.label)]
        summary = summary.replace(threshold=summary.threshold.replace(value=value))
    request = storage.fingerprint([model.fingerprint(), adapted.fingerprint(), provenance()])
    summary = summary.replace(request=request)
    seen: Seen | None
    if model.seen:
        seen = model.seen.adding(labelled and model.features(labelled)[1], request)
    else:
        seen = Seen.of_all(model.features(labelled)[1], request) if labelled else None
    adapted = dataclasses.replace(adapted, summary=summary.to_json(), seen=seen, examples=None)
    output.is_finished_but_for_report(request)
    with output.running():
        output.save(request, Result(summary).write, adapted.write, adapted.write_record)
    return adapted


def _from_labels(
    model: Classifier, labelled: Examples, shares: np.ndarray | None
) -> tuple[Classifier, Adaptation]:
    change, cutoffs, loss = adaptation.learned(model, labelled, shares)
    record = Adaptation("labelled examples", loss[1] < loss[0], loss=loss)
    if not record.changed:
        return model, record.replace(
            why="it did no better on labelled examples that it was not fitted on"
        )
    adapted = adaptation.changed(model, change)
    if cutoffs is None or model.summary.get("threshold"):
        return adapted, record
    adapted = dataclasses.replace(adapted, cutoffs=tuple(cutoffs.tolist()))
    return adapted, record.replace(new_answers=True)


def _from_estimates(
    model: Classifier, even: Recalibration, check: SiteCheck
) -> tuple[Classifier, Adaptation]:
    if check.doubts:
        why = f"the site's class shares can't be estimated: {listed(check.doubts)}"
        return model, Adaptation("unlabelled examples", False, why=why)
    shares = np.array([share.value for share in check.shares.values()])
    return adaptation.changed(model, even.at(shares)), Adaptation("unlabelled examples", True)


def _labelled(model: Classifier, source: Data, reading: Reading) -> Dataset | None:
    """Those that the model has not seen, outside any test split. None if the data has no labels."""
    if memory.is_array(source) and not memory.is_columns(source):
        return None
    try:
        data = labelled_for(model, reading.read(source, many=True))
    except InputError as error:
        if reading.columns:
            raise
        warn(f"the examples are used without labels: {str(error).partition(';')[0]}")
        return None
    data = stages.check(data, reading.skip_unreadable, depth=model.depth).data
    test = data.listed(Subset.TEST)
    data = data.take(unseen_by(model, data, ~test | test.all()).rows)
    units = len(data) if data.groups is None else len(np.unique(data.groups))
    if units < FEWEST_LABELLED:
        raise InputError(
            f"{units} labelled examples or patients are too few; give {FEWEST_LABELLED} or more, "
            "or pass --unlabelled"
        )
    return data


def _unlabelled(source: Data, reading: Reading) -> Dataset:
    options = Options.checked(reading.columns, reading.encoding, labelled=False)
    paths, inputs = model_inputs.gather(
        source, options.without("positive"), reading.skip_unreadable
    )
    return Dataset.from_arrays(inputs, np.zeros(len(paths), int), name="a new site")


def _shares(prevalence: Prevalence, classes: Sequence[str]) -> np.ndarray | None:
    """A class that is not named gets what is left."""
    if prevalence is None:
        return None
    if not isinstance(prevalence, Mapping):
        if (positive := positive_of(classes)) is None:
            raise InputError(
                f"say whose share it is, as in {flag('prevalence', f'{classes[0]}={prevalence:g}')}"
            )
        prevalence = {classes[positive]: prevalence}
    shares, keys = np.full(len(classes), np.nan), list(map(names.key, classes))
    for name, share in prevalence.items():
        if names.key(name) not in keys:
            raise unknown("class", name, classes)
        shares[keys.index(names.key(name))] = share
    if np.isnan(shares).sum() == 1:
        shares[np.isnan(shares)] = 1 - np.nansum(shares)
    if not ((shares > 0).all() and abs(shares.sum() - 1) < 0.02):
        raise InputError(
            f"--prevalence needs a share above 0 for each of {some(classes, 10)}, or for all but "
            "one, and they must add up to 1; write 5% as 0.05"
        )
    return shares / shares.sum()


def _homes(run: str | os.PathLike) -> list[object]:
    path = storage.as_path(run).resolve()
    folder = path.parent if path.is_file() else path
    return [path, folder, folder.parents[1] if is_of_one_label(folder) else None]
