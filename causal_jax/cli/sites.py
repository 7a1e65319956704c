"""The commands for a new site. Each hands its flags to the function of the same name."""

import json
from typing import Annotated, Any

from typer import Argument, Option

from causal_jax._internal.wording import printable_lines
from causal_jax.cli import options
from causal_jax.cli.commands import show_report
from causal_jax.cli.forwarding import (
    READING,
    also_takes,
    forward,
)


@also_takes("as_json", READING, "backend")
def site(
    run: options.Run,
    data: options.Data,
    **flags: Any,
) -> None:
    """Say, from unlabelled examples, whether a saved model can be used at a new site."""
    found = forward("site", locals())
    from causal_jax.report import clinical

    words = printable_lines("\n".join(clinical.of_site(found)))
    print(json.dumps(found.to_json(), indent=1) if flags["as_json"] else words)


@also_takes("sensitivity", READING, "overwrite backend")
def adapt(
    run: options.Run,
    out: options.Out,
    data: Annotated[str | None, Argument(help="The site's examples.", metavar="[DATA]")] = None,
    prevalence: Annotated[
        str,
        Option(help="The positive class's share there, as 0.05, or each one's, as a=0.1,b=0.6."),
    ] = "",
    unlabelled: Annotated[bool, Option("--unlabelled", help="Leave any labels unread.")] = False,
    **flags: Any,
) -> None:
    """Make a model for a new site, from a prevalence, or from unlabelled or labelled examples."""
    forward("adapt", locals(), prevalence=options.shares(prevalence), then=show_report)
