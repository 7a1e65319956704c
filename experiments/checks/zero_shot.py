"""SigLIP with no training: each image goes to the class whose name fits it best.

    python experiments/checks/zero_shot.py --data PACS

This is the control for a sweep with SigLIP as its backbone, whose cached features it uses.
"""

from causal_jax.backbones.phrases import DEFAULT_DESCRIBER, Describer
from causal_jax.bases.vocabulary import caption
from causal_jax.cli import options, runtime
from causal_jax.data import datasets


def main(
    data: options.OptionalData = None,
    describer: options.Describer = None,
    precision: options.Precision = "auto",
    backend: options.Backend = "auto",
) -> None:
    with runtime.started(backend):
        pacs = datasets.load("pacs", data)
        model = Describer(describer or DEFAULT_DESCRIBER, precision)
        names = model.of_phrases([caption(f"a {name}") for name in pacs.classes])
        right = (model.of_images(pacs.inputs) @ names.T).argmax(axis=1) == pacs.labels
    shares = {name: right[pacs.column("domain") == name].mean() for name in pacs.domain_names}
    for name, share in (shares | {"average": sum(shares.values()) / len(shares)}).items():
        print(f"{name:<14}{share:.1%}")


if __name__ == "__main__":
    runtime.run_script(main, __doc__)
