"""Small, seeded data whose structure the tests know."""

import contextlib
import dataclasses

import jax
import numpy as np
from PIL import Image

from causal_jax import Dataset
from causal_jax.data.splits import split_sources
from causal_jax.models.weights import named_weights
from causal_jax.training.setup import Setup

CLASSES = ("cat", "dog", "owl")
ON_FEATURES = Setup(widths=(16,), steps=100, batch_size=7, evaluate_every=50)
ON_IMAGES = Setup("segments", (8,), steps=60, batch_size=7, evaluate_every=30, standardise=False)


def _cells(domains, each, classes=CLASSES):
    labels = np.tile(np.arange(len(classes)).repeat(each), len(domains))
    return labels, np.arange(len(domains)).repeat(each * len(classes))


def features(domains="abcd", each=30, noise=0.7, shift=1.0, seed=0, classes=CLASSES, width=16):
    """Class means, plus an offset for each domain, plus noise."""
    rng, (labels, places) = np.random.default_rng(seed), _cells(domains, each, classes)
    means, offsets = rng.normal(size=(len(classes), width)), rng.normal(size=(len(domains), width))
    z = means[labels] + shift * offsets[places] + noise * rng.normal(size=(len(labels), width))
    return Dataset.from_arrays(z, np.array(classes)[labels], np.array(list(domains))[places])


def images(domains="ab", each=20, side=8, channels=1, seed=0):
    """A bright bar on the left, across the middle, or on the diagonal. Domains differ in level."""
    rng, (labels, places) = np.random.default_rng(seed), _cells(domains, each)
    y, x = np.mgrid[:side, :side] / side
    shapes = np.stack([x < 0.3, abs(y - 0.45) < 0.15, abs(x - y) < 0.2])[..., None]
    noise = rng.uniform(0, 40, (len(labels), side, side, channels))
    pixels = (140 * shapes[labels] + 20 * places.reshape(-1, 1, 1, 1) + noise).astype(np.uint8)
    return Dataset.from_arrays(pixels, np.array(CLASSES)[labels], np.array(list(domains))[places])


def sources(data, seed=0):
    return split_sources(data, data.domain_names, seed)


def write_folder(folder, data):
    """Writes `<domain>/<class>/<row>.png`."""
    for row, image in enumerate(data.inputs):
        place = folder / data.domain_names[data.domains[row]] / data.classes[data.labels[row]]
        place.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.squeeze()).save(place / f"{row:04}.png")
    return folder


def write_features(path, data):
    labels, domains = np.array(data.classes)[data.labels], np.array(data.domain_names)[data.domains]
    np.savez(path, features=data.inputs, labels=labels, domains=domains)
    return path


def with_other_targets(data, name):
    """The same sources, with noise for the inputs and labels of one domain."""
    rng, rows = np.random.default_rng(1), data.domains == data.domain_index(name)
    inputs, labels = data.inputs.copy(), data.labels.copy()
    inputs[rows] = rng.uniform(0, 255, inputs[rows].shape)
    labels[rows] = rng.permutation(labels[rows])
    return dataclasses.replace(data, inputs=inputs, labels=labels)


def same_weights(first, second):
    first, second = named_weights(first), named_weights(second)
    return first.keys() == second.keys() and all(np.array_equal(first[k], second[k]) for k in first)


@contextlib.contextmanager
def compilations():
    """Yields a list of the programs that JAX lowers inside the block."""
    seen = []

    def listen(event, duration, **details):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            seen.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def scenes(usual=(0.93,), each=200, seed=0, signal=14, side=48):
    """A square whose tint gives the class, on a ground that goes with it `usual` of the time.

    There is a domain for each share in `usual`, and the column `ground` holds the truth.
    """
    rng, (labels, places) = np.random.default_rng(seed), _cells(usual, each, CLASSES[:2])
    ground = np.where(rng.random(len(labels)) < np.array(usual)[places], labels, 1 - labels)
    colours = np.array([[40, 150, 40], [40, 60, 170]])[ground] + rng.normal(0, 6, (len(labels), 3))
    tints = rng.normal((220, 120, 120), 6, (len(labels), 3))
    tints[:, 1] += signal * (2 * labels - 1)
    pixels = np.tile(colours[:, None, None], (1, side, side, 1))
    pixels[:, side // 3 : -side // 3, side // 3 : -side // 3] = tints[:, None, None]
    for image in pixels:  # Parts are what stands out at a place, so the square must move.
        image[:] = np.roll(image, rng.integers(-1, 2, 2) * side // 6, (0, 1))
    pixels = (pixels + rng.normal(0, 4, pixels.shape)).clip(0, 255).astype(np.uint8)
    data = Dataset.from_arrays(pixels, np.array(CLASSES)[labels], np.array(list("abcd"))[places])
    return dataclasses.replace(data, columns={"ground": np.array(["grass", "water"])[ground]})


def cued(usual, each=300, seed=0, signal=1.1, strength=3.0, width=12):
    """A cause in column 0 and, in column 1, a cue that is right `usual` of the time."""
    rng, (labels, places) = np.random.default_rng(seed), _cells(usual, each, CLASSES[:2])
    cue = np.where(rng.random(len(labels)) < np.array(usual)[places], labels, 1 - labels)
    z = rng.normal(size=(len(labels), width))
    z[:, 0] += signal * (2 * labels - 1)
    z[:, 1] += strength * (2 * cue - 1)
    data = Dataset.from_arrays(z, np.array(CLASSES)[labels], np.array(list("abcd"))[places])
    return dataclasses.replace(data, columns={"cue": cue.astype(str)})


STAMP = np.kron(np.random.default_rng(7).integers(0, 2, (6, 6)), np.ones((2, 2)))[..., None] * 255


def stamped(usual, each=120, seed=0, signal=22):
    """Blotches whose tint gives the class, and a stamp anywhere that goes with it `usual` often."""
    rng, (labels, places) = np.random.default_rng(seed), _cells("a", each, CLASSES[:2])
    has = np.where(rng.random(len(labels)) < usual, labels, 1 - labels)
    coarse = rng.integers(20, 140, (len(labels), 6, 6, 3))
    coarse[..., 1] += signal * labels[:, None, None]
    pixels = np.stack([Image.fromarray(x.astype("u1")).resize((48, 48)) for x in coarse])
    for image in (pixels[row] for row in np.flatnonzero(has)):
        top, left = rng.integers(2, 34, 2)
        image[top : top + 12, left : left + 12] = STAMP
    data = Dataset.from_arrays(pixels, np.array(CLASSES)[labels], np.array(["a"])[places])
    return dataclasses.replace(data, columns={"stamp": has.astype(str)})
