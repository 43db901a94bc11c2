import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def without_a_network(tmp_path):
    """Runs a file's tests where there is no route out, because cluster software looks for clouds."""

    def run(name):
        inner = [sys.executable, "-m", "pytest", "-xs", "--tb=short", "--timeout=900"]
        inner += ["-p", "no:cacheprovider", str(Path(__file__).with_name(name))]
        # Its own process ids too, so that no process outlives the test.
        namespace = ["unshare", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
        environment = os.environ | {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "HOME": str(tmp_path),  # where Ray stores a token
        }
        command = [*namespace, "sh", "-c", 'ip link set lo up && "$@"', "sh", *inner]
        done = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=1000
        )
        if done.returncode:
            pytest.fail(done.stdout + done.stderr, pytrace=False)

    return run
