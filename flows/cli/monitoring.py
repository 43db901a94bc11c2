"""The commands that compare a plant's log with a run's evidence, and with the simulator."""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from ...stages.errors import InputError, TqcflowError
from ..ui.terminal import stdout
from .app import NO_FLAGS, LogFlags, Whole, app, print_json


@app.command
def monitor(
    run: str,
    /,
    *logs: str,
    round: Whole | None = None,
    json: bool = False,
    out: Path | None = None,
    flags: LogFlags = NO_FLAGS,
    reward: str | None = None,
    policy: str | None = None,
) -> None:
    """Say whether logs look like what the policy was confirmed on. The exit status is 1 if not.

    Args:
        run: The run's folder or URL. Nothing is written to it.
        logs: Parquet or CSV tables, folders of them, or Minari datasets.
        round: The round that was in control, if not the promoted one.
        json: Print the result as JSON.
        out: The page with the charts. By default monitor.html, or none with --json.
        reward: module:function of (obs, action, new_obs), which computes each row's reward.
        policy: The policy that they are of, if the run has several.
    """
    from ...stages.config.secrets import without_credentials
    from ...stages.monitoring.assessment import assess
    from ...stages.monitoring.page import render, render_failure
    from ...stages.store.files import save_file

    page = out or (None if json else Path("monitor.html"))
    try:
        result = assess(run, logs, round, reward=reward, policy=policy, **asdict(flags))
        if page:
            save_file(page, render(result).encode())
    except Exception as error:
        if page and page.is_file():
            subject = " and ".join(map(without_credentials, [run, *logs]))
            with suppress(TqcflowError):
                save_file(page, render_failure(subject, str(_bad_input(error))).encode())
        raise _bad_input(error) from error
    if json:
        print_json(result.summary())
    else:
        stdout.print(result.headline, result.detail, *result.lines, sep="\n")
    from ..monitoring import announce

    announce(result)
    if not result.fits:
        raise SystemExit(1)


@app.command
def calibrate(
    source: str,
    /,
    *logs: str,
    out: Path,
    json: bool = False,
    flags: LogFlags = NO_FLAGS,
) -> None:
    """Fit the arguments of env.randomize to logs. The exit status is 1 if no values suit them.

    Args:
        source: A config file, or a run. Nothing is written to it.
        logs: Parquet or CSV tables, folders of them, or Minari datasets.
        out: The CSV file for env.cases. A page is written beside it.
        json: Print the result as JSON.
    """
    from ...stages.calibration import calibrating
    from ...stages.calibration.cases_file import refuse_other_file
    from ...stages.calibration.page import save

    try:
        refuse_other_file(out, calibrating.source_config(source).env.randomize)
        result = calibrating.calibrate(source, logs, progress_bar=True, **asdict(flags))
        save(result, out)
    except Exception as error:
        raise _bad_input(error) from error
    if json:
        print_json(result.summary())
    else:
        stdout.print(result.headline, *result.lines, sep="\n")
    if not result.follows:
        raise SystemExit(1)


def _bad_input(error: Exception) -> InputError:
    """Any other failure has the status 1, which here is a finding about the plant."""
    known = isinstance(error, TqcflowError)
    return InputError(str(error) if known else f"{type(error).__name__}: {error}")
