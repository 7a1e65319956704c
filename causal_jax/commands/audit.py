"""`audit`: the findings and the report of `fit`, for a model that we did not train."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from causal_jax._internal import storage
from causal_jax._internal.wording import recording
from causal_jax.classifier.as_foreign import as_foreign, if_ours
from causal_jax.classifier.many import ManyLabels, members
from causal_jax.classifier.model import Classifier
from causal_jax.classifier.unseen import unseen_by
from causal_jax.commands import auditing, stages
from causal_jax.commands.auditing import DRAWS
from causal_jax.commands.each_label import Run, for_each_label, usable_labels
from causal_jax.commands.evaluate import labelled_for
from causal_jax.commands.options import AuditOptions, Reading, Training, command_words
from causal_jax.commands.output import LastStep, Output
from causal_jax.data.readers import Columns, Data
from causal_jax.data.record import Dataset
from causal_jax.errors import InputError
from causal_jax.evidence.audit import Suspects, audit_of
from causal_jax.foreign.formats import open_model
from causal_jax.foreign.many_outputs import of_each_label
from causal_jax.foreign.model import Foreign
from causal_jax.foreign.pixels import Overrides
from causal_jax.results.summary import Summary
from causal_jax.suspects import registry


def audit(
    data: Data,
    *,
    model: Any = None,
    predictions: Any = None,
    out: str | os.PathLike | None = None,
    ignore: str | Sequence[str] = (),
    accept: str | Sequence[str] = (),
    review: str | os.PathLike | None = None,
    draws: int = DRAWS,
    size: int | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    classes: Sequence[str] | None = None,
    architecture: str | None = None,
    by: str | None = None,
    backbone: str | None = None,
    describe: bool = False,
    describer: str | None = None,
    splits: str | os.PathLike | None = None,
    columns: Columns = None,
    encoding: str | None = None,
    precision: str = "auto",
    seed: int = 0,
    skip_unreadable: bool = False,
    overwrite: bool = False,
    then: LastStep | None = None,
) -> Summary:
    """Finds what sways a model's answers on labelled data that it was not trained on.

    Args:
        model: a function from uint8 images `[n, size, size, 3]` to scores `[n, classes]`, a PyTorch
            or Flax module, an ONNX or PyTorch file, a Hugging Face or timm classifier, a run folder
            of ours, or `file.py:function`.
        predictions: in place of the model, a table with `path`, and its answers in `label` or its
            probabilities in a column for each class.
        ignore: suspects that should not count. Each is a shortcut if the model relies on it.
        draws: the most images that the model is given. Up to half are intact, the rest altered.
        size, mean, std: the model's preprocessing, for pixels from 0 to 1, if it states none.
        classes: the names of its outputs, in order, if it states none. The default is sorted.
            One name that ends in `.txt` is a file of them.
        architecture: timm's name for the network, if the model is a state dict.
        backbone: the one that cuts the images into parts.

    The other arguments are those of `fit`.
    """
    if (model is None) == (predictions is None):
        raise InputError("give the model with --model, or its answers with --predictions, not both")
    told = Overrides(size, mean, std, classes, architecture)
    overrides = auditing.checked(told, draws)
    if model is None and overrides != Overrides():
        raise InputError("--size, --mean, --std and --classes describe a --model; leave them out")
    output = Output(out, overwrite, then)
    reading = Reading(splits, columns, encoding, skip_unreadable)
    raw = reading.read(data, by, many=True)
    audit_options = AuditOptions(ignore, accept, review, describe, describer, by)
    training = Training(backbone, precision=precision)
    with recording() as said:
        ours, foreign = (None, None) if model is None else _opened(model, raw, overrides)
    first = members(ours)[0] if ours else None
    if isinstance(ours, Classifier) and not overrides.classes:
        raw = labelled_for(ours, raw)
    raw, _, concerns = stages.check(raw, skip_unreadable, depth=first.depth if first else None)
    plain = training.setup_for(raw)
    setups = {
        label: audit_options.applied_to(plain, own, label, raw.tasks)
        for label, own in usable_labels(raw)
    }
    file = os.fspath(predictions) if isinstance(predictions, str | os.PathLike) else None
    name = foreign.name if foreign else f"the answers in {file or 'a table'}"
    made_with = [(s.describe_all(), s.describer_key, registry.contents(s)) for s in setups.values()]
    wishes = [name, overrides, audit_options, draws, seed, made_with]
    words = ["--predictions", file] if file else auditing.words_for(model, told)
    request = storage.fingerprint([raw.fingerprint(), raw.table_fingerprint(), str(wishes)])
    output.is_finished_but_for_report(request)
    model_of = of_each_label(foreign, raw.tasks) if foreign and raw.tasks else None

    def examine(label: str | None, own: Dataset) -> Run:
        with recording() as more:
            if foreign:
                one = ours.labels.get(label or "") if isinstance(ours, ManyLabels) else ours
                gate = unseen_by(one, own, np.ones(len(own), bool))
                asked = model_of(label) if model_of and label else foreign
                answered = auditing.by_the_model(asked, own, gate, concerns, draws // 2, seed)
            else:
                answered = auditing.from_a_table(own, predictions, data, reading, concerns, label)
        auditing.refuse_chance(answered, seed)
        summary = auditing.begun(answered, name, setups[label], seed, [*said, *more]).replace(
            request=request,
            command=words and command_words(data, reading, training, audit_options, seed=seed),
            audited=words and words + ["--draws", str(draws)] * (draws != DRAWS),
            model=words if words and auditing.can_be_mended(answered) else None,
            label=label,
        )
        context = auditing.context_of(answered, setups[label], seed)
        suspects = Suspects(registry.usual(context), *registry.answered(context))
        found = audit_of(auditing.as_audited(answered, context.data, draws), suspects, seed)
        return Run(auditing.account(summary, found, context, by))

    done = for_each_label(raw, examine)
    with output.running():
        output.save(request, done.write)
    return done.result.summary


def _opened(
    model: Any, data: Dataset, overrides: Overrides
) -> tuple[Classifier | ManyLabels | None, Foreign]:
    if not data.holds_images:
        raise InputError("--model needs images; for features, use score, or give --predictions")
    if isinstance(ours := if_ours(model), ManyLabels) != bool(data.tasks) and ours:
        raise InputError("only one of the model and the data has many labels; give two that match")
    return ours, as_foreign(ours, model, overrides) if ours else open_model(model, overrides)
