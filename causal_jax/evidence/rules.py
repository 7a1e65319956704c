"""The rules of the verdict. They alone turn what was measured into a suspect's state.

A suspect is a *shortcut* if the model relies on it, and there is a reason why it is not the true
cause. It is *cleared* if the model is shown not to rely on it. Anything else is a *question*,
which the user answers by ignoring the suspect or by accepting it. The verdict is `clear` when no
shortcut and no question is left. Sizes are shares: 0.05 is 5 points.

A kind of suspect may bring a `reason` of its own, such as that a stamp was laid over the images.
What it takes to recognise a stamp is in that kind's file.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from causal_jax.evidence.cases import Case, Finding, Status
from causal_jax.evidence.costs import TrialRemoval
from causal_jax.evidence.estimates import Mean
from causal_jax.evidence.examples import Examples
from causal_jax.evidence.links import Link

SIGNIFICANCE = 0.01
"""The one-sided p-value of every test. It is strict, as a run tests about fifteen suspects."""
MIN_LINK = 0.2
"""With two classes, a weaker suspect tells the class under 60% of the time: it is near chance."""
MAX_UNLINKED = 0.25
"""A suspect is shown not to go with the class if its link's 95% interval stays under this."""
MIN_RELIANCE = 0.05
"""The model relies on a suspect if swapping it, or meeting it on the wrong class, costs this."""
MIN_SWAY = 0.25
"""Or if that takes this share of the true class's lead. A cue can tip only close cases, or hide
behind a second cue, and so change few answers."""
MAX_CLEARED, WEAK_LINK = 0.10, 0.35
"""A suspect is cleared only if the 95% interval of its effect stays under the first. One whose link
is under the second can do little harm, so it is enough that its effect does."""
MAX_LEFT, SHARE_LEFT = 0.15, 1 / 3
"""A removal has worked if under this much is left, and under this share of what there was."""
MIN_AUC_WITHOUT, MIN_AUC_BOUND = 0.85, 0.7
"""The class is told as well without a suspect if the AUC within its states, and that AUC's lower
bound, reach these. Wrong labels around a true cause give 0.3 to 0.75."""
MIN_INSTABILITY = 0.05
"""The gap in a suspect's accuracy between two domains, from which its link differs by domain."""
FREE_LOSS, MAX_LOSS = 0.01, 0.05
"""A removal is safe if the 95% interval of the accuracy that it loses reaches down to the first,
and stays under the second."""
MAX_SLIPS = 0.01
"""A suspect gives a class away if it is wrong about fewer examples than this share of the class."""
SAME_CAUSE, SAME_THING = 0.4, 0.75
"""Two suspects are faces of one cause if what they say is this correlated within the classes.
From the second, what accuses one of them, or shows it to be removed, does so for the other."""
MIN_CONFLICTS, UNKNOWN_COST = 8, 0.4
"""A suspect with fewer counter-examples is ranked as if it had this cost."""

LEAST_COST, LEAST_EFFECT, UNKNOWN_EFFECT = 0.02, 0.015, 0.09
"""A suspect is ranked as if it had at least this cost and this effect, so that its link still
counts. One that was not swapped is given the last."""
MANY_CONFLICTS = 150
"""The counter-examples that can show a removal to have worked, whatever a swap shows."""
MAX_QUESTIONS = 5
"""In one round of a review."""
MIN_EXAMPLES, MIN_TO_CLEAR = 20, 100
"""To examine any suspect; and the examples, or groups of them, that `clear` needs."""

YOU_SAID = "you said that it should not count"
FOUND_EARLIER = "it was a shortcut in the trial that chose what to remove"
"""Why a suspect is ignored, where this audit has no reason of its own."""


def _is_over(mean: Mean, size: float) -> bool:
    return mean.value >= size and mean.p_above() <= SIGNIFICANCE


def is_linked(link: Link) -> bool:
    gap = link.strength
    return gap is not None and gap.size.value >= MIN_LINK and gap.p <= SIGNIFICANCE


def is_unstable(link: Link) -> bool:
    gap = link.instability
    return gap is not None and gap.size.value >= MIN_INSTABILITY and gap.p <= SIGNIFICANCE


def _is_known_non_cause(case: Case) -> bool:
    return case.suspect.is_exact and case.suspect.reason is not None


def is_worth_swapping(case: Case) -> bool:
    return is_linked(case.link) or _is_known_non_cause(case)


def promise(case: Case) -> float:
    """What orders the swaps, where there are more than the model may be shown."""
    link = case.link.strength
    return (link.size.value if link else 0) * case.suspect.plainness + _is_known_non_cause(case)


def sways(to_answers: Case, to_classes: Link) -> bool:
    """Whether a suspect moves a model's answers, in a way that the true classes don't bear out."""
    is_borne_out = is_linked(to_classes) and to_classes.likeness(to_answers.link) > 0
    return relies(to_answers) and not is_borne_out


def is_shown_unlinked(to_classes: Link) -> bool:
    """Whether a suspect is reversed, or too weak to be the cause. A few examples can't show it."""
    gap = to_classes.strength
    return is_linked(to_classes) or (gap is not None and gap.size.difference().high < MAX_UNLINKED)


def could_cover_for(case: Case, other: Case) -> bool:
    """Two shortcuts hide each other: where one misleads, the other still gives the class."""
    are_linked = all(each.suspect.is_exact and is_linked(each.link) for each in (case, other))
    return are_linked and other is not case and case.link.likeness(other.link) < SAME_CAUSE


def relies(case: Case) -> bool:
    """A swap decides. Counter-examples stand in only for what was not swapped."""
    if effect := case.effect:
        falls = _is_over(effect.drop, MIN_RELIANCE) or _is_over(effect.points, MIN_RELIANCE)
        return falls or _is_over(effect.sway, MIN_SWAY)
    if not (case.cost and is_linked(case.link)):
        return False
    if case.covered and _is_over(case.covered.points, MAX_LEFT):
        return True
    return _is_over(case.cost.points, MIN_RELIANCE) or _is_over(case.cost.sway, MIN_SWAY)


def given_away(case: Case) -> int | None:
    """The class that this data can't tell from the suspect, as neither comes without the other."""
    is_confounded = case.effect is None and case.link.slips.min() < MAX_SLIPS
    return int(case.link.slips.argmin()) if is_confounded else None


def needs_trial_removal(case: Case) -> bool:
    suspect = case.suspect
    could_be_accused = is_unstable(case.link) and (suspect.removed_unasked or suspect.is_exact)
    is_accused = case.suspect.reason is not None and case.effect is None
    return case.cost is not None and relies(case) and (could_be_accused or is_accused)


def is_safe_to_remove(case: Case) -> bool:
    """Whether the domains show that a model without it is less misled, and no worse."""
    trial = case.trial
    return trial is not None and _is_over(trial.gain, MIN_RELIANCE) and loses_little(case, trial)


def loses_little(case: Case, trial: TrialRemoval) -> bool:
    """Whether a removal keeps the accuracy that does not rest on a shortcut.

    A domain with many wrong labels has little to lose, and makes a true cause look unsteady. So the
    suspect must fade in some domain by more than all else does.
    """
    if case.suspect.reason and trial.loss.difference().low <= FREE_LOSS:
        return True
    fades = is_unstable(case.link) and not fades_with_all_else(case)
    loss = trial.worst_loss.difference()
    return fades and loss.low <= FREE_LOSS and loss.high < MAX_LOSS


def fades_with_all_else(case: Case) -> bool:
    """Whether it is weaker in some domain only as everything is, as where many labels are wrong."""
    fading = case.trial and case.trial.fading
    return is_unstable(case.link) and (fading is None or fading.p > SIGNIFICANCE)


def reason_against(case: Case) -> str | None:
    """Why the suspect is not the true cause of the class, if anything shows that."""
    # A site may only be harder than another. Then nothing was learnt, and a removal gains nothing.
    was_learnt = case.effect or not case.trial or _is_over(case.trial.gain, MIN_RELIANCE)
    if case.suspect.reason:
        return case.suspect.reason if was_learnt else None
    if case.sways_unlinked:
        return "it sways the answers, though it does not go with the class in these examples"
    if is_unstable(case.link) and is_safe_to_remove(case):
        return "its link to the class fades in some domain, and the worst does as well without it"
    auc = case.told_without
    if auc and auc.value >= MIN_AUC_WITHOUT and auc.rate().low >= MIN_AUC_BOUND:
        return "the classes can be told apart where it is held fixed"
    return None


def misleads(case: Case) -> bool:
    return case.cost is not None and _is_over(case.cost.points, MAX_LEFT)


def is_cleared(case: Case) -> bool:
    """A suspect that a swap clears may still go with something else that misleads the model."""
    if relies(case) or given_away(case) is not None:
        return False
    if not is_linked(case.link):
        return True
    if (size := stake(case)) is None or misleads(case):
        return False
    is_weak = case.link.strength is not None and case.link.strength.size.value < WEAK_LINK
    return (size.value if is_weak else size.difference().high) < MAX_CLEARED


def stake(case: Case) -> Mean | None:
    """What the suspect costs the model: by a swap, or else on counter-examples."""
    return case.effect.points if case.effect else case.cost and case.cost.points


def is_removed(case: Case) -> bool:
    """Whether a model that was trained to ignore a suspect is shown to do so.

    It may have learnt only our swaps, so real counter-examples must not mislead it either. Many
    of those settle it by themselves, as a swap may move the true cause along with the suspect.
    """
    if given_away(case) is not None or (left := stake(case)) is None:
        return not is_linked(case.link)
    are_many = case.link.conflicts.sum() >= MANY_CONFLICTS
    if are_many and case.cost and case.cost.points.difference().high < MAX_CLEARED:
        return True
    was = stake(case.before) if case.before else None
    allowed = np.clip(SHARE_LEFT * was.value if was else 0, MIN_RELIANCE, MAX_LEFT)
    return not (_is_over(left, allowed) or misleads(case))


def weight(case: Case) -> float:
    """What orders the findings. A suspect that this data can't judge comes first.

    The true cause has the largest effect of all, so an effect counts only up to `MAX_LEFT`. What
    sets a harmful cue apart is that the model follows it where it points to the wrong class.
    """
    link = case.link.strength.size.value if case.link.strength else 0
    if given_away(case) is not None:
        return 1 + link * case.suspect.plainness
    effect = case.effect.points.value if case.effect else UNKNOWN_EFFECT
    is_measured = case.cost and case.link.conflicts.sum() >= MIN_CONFLICTS
    cost = case.cost.points.value if case.cost and is_measured else UNKNOWN_COST
    harm = np.clip(effect, LEAST_EFFECT, MAX_LEFT) * max(cost, LEAST_COST)
    return float(link**2 * harm * case.suspect.plainness)


def judged(case: Case, *, ignored_because: str | None, accepted: bool) -> Finding:
    if accepted:
        return Finding(case, Status.ACCEPTED)
    reason = reason_against(case.before or case) or ignored_because
    if case.before and is_removed(case):
        return Finding(case, Status.REMOVED, reason)
    if reason and relies(case) and given_away(case) is None:
        return Finding(case, Status.SHORTCUT, reason)
    return Finding(case, Status.CLEARED if is_cleared(case) else Status.QUESTION, reason)


def is_face_of(leader: Finding, other: Finding) -> bool:
    """Whether the answer to one finding answers the other too."""
    if other.state in (Status.REMOVED, Status.ACCEPTED, Status.CLEARED) or other.case.before:
        return False
    if other.state == Status.SHORTCUT and leader.state != Status.SHORTCUT:
        return False
    likeness, left = leader.case.link.likeness(other.case.link), stake(other.case)
    is_left = left is not None and _is_over(left, MAX_LEFT)
    if leader.state == Status.REMOVED and likeness < SAME_THING and is_left:
        return False
    # With no counter-examples two shortcuts can't be told apart, until the first is removed.
    slips = max(each.case.link.slips.min() for each in (leader, other))
    is_inseparable = other.state == Status.SHORTCUT and slips < MAX_SLIPS
    return is_inseparable or likeness >= SAME_CAUSE


def plainest_face(cause: Finding) -> Finding:
    """The same shortcut, under the name that a person would know it by."""
    is_ignored = cause.case.before or cause.reason in (YOU_SAID, FOUND_EARLIER)
    if cause.state != Status.SHORTCUT or is_ignored:
        return cause
    same = (f for f in cause.faces if relies(f) and cause.case.link.likeness(f.link) >= SAME_THING)
    plainest = max((cause.case, *same), key=lambda case: case.suspect.plainness)
    faces = tuple(case for case in (cause.case, *cause.faces) if case is not plainest)
    return cause._replace(case=plainest, faces=faces)


def gaps_in(examples: Examples) -> Iterator[str]:
    """What the audit could not look at, and what would mend that."""
    data = examples.data
    if (units := len(data) if data.groups is None else len(np.unique(data.groups))) < MIN_TO_CLEAR:
        what = "examples" if units == len(data) else "groups of examples"
        fix = "give more" if data.weights is None else "they are a sample, so raise its size"
        yield (
            f"only {units} {what} were judged, and it takes {MIN_TO_CLEAR} to clear a model; {fix}"
        )
    if data.vectors is None:
        yield (
            "cues that nobody named were not looked for, as there were no features to look in; "
            "use a pretrained backbone, and images of more than 32 pixels a side"
        )
    if not examples.has_scores and examples.right.all():
        yield "every answer is the true label, which shows nothing of what the model relies on"


def verdict(findings: Sequence[Finding], gaps: Sequence[str]) -> str:
    states = {finding.state for finding in findings}
    if Status.SHORTCUT in states:
        return "shortcut"
    return "unclear" if Status.QUESTION in states or gaps else "clear"
