"""The `causal-jax` command: flags, progress and messages.

JAX is imported only once a command runs, so `--help` answers at once.
"""

from causal_jax.cli import commands, foreign, models, runtime, sites, sweeps


def main() -> None:
    """Runs the command that `sys.argv` names."""
    app = runtime.application("Image classifiers for domains they never saw.")
    for command in (
        commands.demo,
        commands.inspect,
        commands.fit,
        models.evaluate,
        models.predict,
        models.export,
        foreign.audit,
        foreign.repair,
        models.compare,
        sites.site,
        sites.adapt,
        commands.score,
    ):
        app.command()(command)
    app.command("sweep")(sweeps.command(sweeps.Experiment()))
    app.command()(commands.report)
    app.command()(commands.cache)
    runtime.run(app)
