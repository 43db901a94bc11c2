"""The commands that add to, copy, check and tidy what a run stores."""

import shlex
from dataclasses import asdict

from ...stages.errors import DamagedRunError, InputError
from ..ui.terminal import stdout
from .app import NO_FLAGS, Assignments, LogFlags, Whole, app, logger


@app.command(name="import")
def import_(
    run: str,
    /,
    *files: str,
    source: str | None = None,
    flags: LogFlags = NO_FLAGS,
    reward: str | None = None,
    replace: bool = False,
    policy: str | None = None,
    assignments: Assignments = (),
) -> None:
    """Add logged transitions to a run's replay.

    Args:
        run: The run's folder or URL. It is created if need be.
        files: Parquet or CSV tables, folders of them, or Minari datasets.
        source: An environment id or config file, which a new run needs.
        reward: module:function of (obs, action, new_obs), which computes each row's reward.
        replace: Take the earlier import of these files out of the replay.
        policy: The policy that they are for, if the run has several and no column says.
    """
    from ...stages.config.files import parse_assignments
    from ...stages.engine.opening import open_run
    from ...stages.importing.ingest import import_sources
    from ...stages.importing.source import Options

    if not files:
        raise InputError("name at least one file after the run.")
    options = Options.from_flags(reward=reward, policy=policy, replace=replace, **asdict(flags))
    import_sources(*open_run(source, run, parse_assignments(assignments)), files, options)


@app.command
def fork(run: str, /, *, round: Whole, to: str) -> None:
    """Copy a run's first rounds to a new run.

    Args:
        run: The run's folder or URL.
        round: The last round to copy.
        to: The new run's folder or URL.
    """
    from ...stages.maintenance import fork as forking
    from ...stages.store.run import Run

    url = forking.fork(Run.existing(run), round, to).url
    logger.info("Copied rounds 1 to %d. Continue: tqcflow train --run %s", round, shlex.quote(url))


@app.command
def verify(run: str, /, *, drop: bool = False) -> None:
    """Check every entry and file of a run, and say how to repair what is damaged.

    Args:
        run: The run's folder or URL.
        drop: Take the damaged sample files out of the replay, for good.
    """
    from ...stages.maintenance import verify as checking
    from ...stages.store.run import Run

    opened = Run.existing(run)
    files, damage = checking.verify(opened)
    dropped = checking.drop(opened, damage) if drop else []
    # What was made from a dropped file can no longer be made again.
    remedies = {
        each.path: each.remedy for each in (checking.verify(opened)[1] if dropped else damage)
    }
    for each in damage:
        remedy = "It is dropped." if each.path in dropped else remedies.get(each.path, each.remedy)
        stdout.print(f"{each.path} is {each.fault}. {remedy}")
    if left := len(damage) - len(dropped):
        raise DamagedRunError(
            f"{opened.url} has {left:,} damaged file{'s' if left > 1 else ''}. Repair them in the "
            "order listed. Samples that cannot be restored can be given up, with --drop."
        )
    stdout.print(f"{opened.state.entries:,} entries and {files - len(dropped):,} files are sound.")


@app.command
def gc(run: str, /, *, samples: bool = False, dry_run: bool = False) -> None:
    """Delete the files of a run that nothing refers to. It is safe while the run trains.

    Args:
        run: The run's folder or URL.
        samples: Also delete the samples that have left the replay.
        dry_run: Only list them.
    """
    from ...stages.maintenance.gc import collect_garbage, expire, plan_expiry
    from ...stages.store.run import Run

    opened, paths = Run.existing(run), []
    if samples and (plan := plan_expiry(opened.state)):
        stdout.print(
            f"{len(plan.paths):,} sample files have left the replay. Without them, no train stage "
            f"before round {plan.first_whole_round} can be rerun, repaired or forked from, and a "
            "larger train.replay_capacity cannot bring their rows back."
        )
        if dry_run:
            paths = plan.paths
        elif not expire(opened, plan):
            raise InputError("the run's config has changed meanwhile, so nothing is deleted.")
    paths += collect_garbage(opened, dry_run)
    for path in paths:
        stdout.print(path)
    logger.info("Files %s: %d.", "that would be deleted" if dry_run else "deleted", len(paths))
