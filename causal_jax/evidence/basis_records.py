"""The records and pictures of every part and trait, whether or not it is a suspect."""

import numpy as np

from causal_jax.evidence import gallery, reliance
from causal_jax.evidence.findings import Findings
from causal_jax.evidence.summary import Part, TraitRecord
from causal_jax.suspects.region import unstable_parts
from causal_jax.suspects.trait import Trait

OF_A_PART = OF_AN_END = 4
Pictures = dict[str, np.ndarray]


def parts_of(
    findings: Findings, on_parts: reliance.OnParts | None
) -> tuple[list[Part] | None, Pictures]:
    evidence, data = findings.evidence, findings.evidence.data
    if (maps := evidence.context.parts) is None:
        return None, {}
    areas, present = maps.areas(data), np.unique(data.labels)
    roots, unstable = np.sqrt(areas), unstable_parts(evidence.context)
    means = np.stack([np.average(roots, 0, evidence.weights * (data.labels == c)) for c in present])
    own = means[np.searchsorted(present, data.labels)]
    others = (means.sum(axis=0) - means.max(axis=0)) / (len(present) - 1)
    links = (means.max(axis=0) - others) / (np.sqrt(evidence.weights @ (roots - own) ** 2) + 1e-6)
    parts = [
        Part(
            area=float(maps.parts.area[part]),
            background=bool(maps.background[part]),
            goes_with=data.classes[present[means[:, part].argmax()]],
            link=float(links[part]),
            unstable=bool(unstable[part]),
            reliance=relied,
            description=findings.names.get(f"part:{part}"),
        )
        for part, relied in enumerate(on_parts.each() if on_parts else [None] * maps.count)
    ]
    pictures: Pictures = {}
    for part, area in enumerate(areas.T):
        # An image that the part fills has no outline to show.
        order = np.argsort(-np.where(area < 0.6, area, 0.6 - area))
        rows = order[area[order] > 0][:OF_A_PART]
        pictures |= gallery.outlined(f"part.{part}", evidence, rows, (part,))
    return parts, pictures


def traits_of(findings: Findings, seed: int) -> tuple[list[TraitRecord] | None, Pictures]:
    evidence, data = findings.evidence, findings.evidence.data
    if not (traits := Trait.every(evidence.context)):
        return None, {}
    scored = evidence.has_scores
    records = [
        TraitRecord(
            gap=trait.modes.gap,
            link=float(np.ptp(trait.modes.shares)),
            two_modes=trait.has_two_modes,
            reliance=reliance.on_values(trait.values(data), evidence, seed) if scored else None,
            description=findings.names.get(trait.name),
        )
        for trait in traits
    ]
    pictures: Pictures = {}
    for number, trait in enumerate(traits):
        for end, rows in trait.pictures(data, OF_AN_END).items():
            pictures |= gallery.answered(f"trait.{number}.{end}", evidence.examples, rows)
    return records, pictures
