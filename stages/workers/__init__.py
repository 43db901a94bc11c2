"""Child processes that run functions on request, and die with their parent."""

import sys

from ..errors import InputError

if sys.platform == "win32":
    raise InputError(
        "on Windows, tqcflow only reads runs, as load_policy, show, report and export do. To train "
        "or play episodes, use WSL."
    )
