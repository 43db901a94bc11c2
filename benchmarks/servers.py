"""Real servers on loopback, each started and ended by the tests."""

import shutil
import socket
import subprocess
import urllib.request
from contextlib import contextmanager

import pytest
from runs import wait_for


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def program(name):
    return shutil.which(name) or pytest.fail(f"{name} is not on PATH; .ci/services installs it")


def answers(url):
    try:
        with urllib.request.urlopen(url, timeout=2):
            return True
    except OSError:
        return False


@contextmanager
def running(command, log, ready=lambda: True, **options):
    with open(log, "ab") as output:
        process = subprocess.Popen(
            [*map(str, command)], stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options
        )
    try:
        wait_for(lambda: process.poll() is not None or ready(), 120)
        assert process.poll() is None, log.read_text()
        yield process
    finally:
        process.terminate()
        try:
            process.wait(20)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
