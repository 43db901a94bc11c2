"""The commands for a first hour: writing a config, finding runs, and watching a policy."""

from contextlib import closing
from pathlib import Path
from typing import Literal

from ...stages.errors import InputError
from ..ui.terminal import stdout
from .app import Assignments, MaybeWhole, app, print_json


@app.command
def init(env: str, /, *, out: Path | None = None) -> None:
    """Try a simulator, and write a short config that fits it.

    Args:
        env: An environment id, or module:name.
        out: A new YAML file. By default the config is printed.
    """
    from ...stages.diagnostics.starter import starter_config
    from ...stages.store.files import save_file

    if out and out.exists():
        raise InputError(f"{out} exists already, and is left as it is.")
    if out and out.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"the config is YAML, so {out} should end in .yaml.")
    text = starter_config(env)
    if out:
        save_file(out, text.encode())
    else:
        print(text, end="")


@app.command(name="list")
def list_(folder: str = "runs", /, *, json: bool = False) -> None:
    """List the runs in a folder, with what each serves.

    Args:
        folder: A folder or URL.
        json: Print them as JSON.
    """
    from ...stages.report.listing import describe_run, find_runs
    from ...stages.store.files import open_store
    from ..ui.printing import print_runs

    store = open_store(folder)
    store.names("")  # the search passes over what it cannot read
    runs = [describe_run(url) for url in find_runs(folder)]
    if json:
        print_json(runs)
    else:
        print_runs(runs, store.url)


@app.command
def play(
    run: str,
    /,
    *,
    round: MaybeWhole = None,
    video: Path | None = None,
    assignments: Assignments = (),
) -> None:
    """Watch one episode, in a window if there is a screen. It writes nothing to the run.

    Args:
        run: The run's folder or URL.
        round: The round that plays. By default the promoted one, or else the newest.
        video: Film it into this MP4 instead.
    """
    from ...stages.config.files import parse_assignments
    from ...stages.envs.processes.worker_pool import Workers
    from ...stages.evaluate import single_episode as watching
    from ...stages.store.run import Run

    opened = Run.existing(run)
    overrides = parse_assignments(assignments)
    with closing(Workers()) as workers:
        stdout.print(str(watching.play(opened, workers, round, overrides, video, "window")))


@app.command
def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print a completion script. In bash: source <(tqcflow completion bash)

    Args:
        shell: The shell that it is for.
    """
    print(app.generate_completion(shell=shell))
