"""The `tqcflow` command. Each command imports what it needs, so that `--help` is quick."""

import atexit
import gc
import os
import signal
import sys

from cyclopts import CycloptsError

from ...stages.errors import InputError, TqcflowError
from ..ui import terminal
from . import data as data
from . import developing as developing
from . import monitoring as monitoring
from . import results as results
from . import training as training
from .app import app


def main() -> None:
    # Libraries make millions of objects that all stay. Searching them for garbage, as they load and
    # again at the end, would be a quarter of a short command's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    arguments = [argument for argument in sys.argv[1:] if argument != "--debug"]
    debug = "--debug" in sys.argv
    if not debug:  # Prefect would print every task's state, and each failure's traceback twice
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    terminal.open_streams(unattended=arguments[:1] in (["train"], ["rerun"], ["schedule"]))
    terminal.show_logs()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # stop as tidily as on Ctrl-C
    try:
        if arguments and not arguments[0].startswith("-") and arguments[0] not in app:
            verbs = ", ".join(sorted(verb for verb in app if not verb.startswith("-")))
            raise InputError(f"{arguments[0]} is not a command. The commands are {verbs}.")
        command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
        command(*bound.args, **bound.kwargs)
        sys.stdout.flush()
    except BrokenPipeError:  # as in `tqcflow show | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (Exception, KeyboardInterrupt) as error:
        if debug:
            sys.excepthook(type(error), error, error.__traceback__)
        sys.exit(_report(error))


def _report(error: BaseException) -> int:
    """Print the error, and return the exit status."""
    if isinstance(error, TqcflowError | CycloptsError):
        terminal.show_error(str(error))
        return getattr(error, "exit_status", 2)
    if isinstance(error, KeyboardInterrupt):
        terminal.show_error("interrupted. To continue, run the same command again.")
    else:
        terminal.show_error(f"{type(error).__name__}: {error}\nAdd --debug for the traceback.")
    return 1
