"""Python processes that start in a moment: each is forked from one that has imported torch."""

import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
import threading
from multiprocessing import forkserver
from multiprocessing.reduction import DupFd
from os import environ  # the real one, even while a test has put a copy in its place
from unittest.mock import patch


def forks():
    """The `multiprocessing` context. Its server is started on first use."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["preload"])
    with patch.dict(environ, PYTHONPATH=os.path.dirname(__file__)):
        forkserver.ensure_running()
    return context


class Forked:
    """As `subprocess.Popen` of `python ARGS`, in a session of its own, with both outputs piped."""

    def __init__(self, args, env):
        reading, writing = os.pipe()
        given = args, env, os.getcwd(), _Descriptor(writing)
        self._process = forks().Process(target=_become, args=given)
        self._process.start()
        os.close(writing)
        self.args, self.pid, self.stdout = args, self._process.pid, os.fdopen(reading)

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def send_signal(self, number):
        os.kill(self.pid, number)

    def kill(self):
        self._process.kill()

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def communicate(self, timeout=None):
        output = []
        reader = threading.Thread(target=lambda: output.append(self.stdout.read()), daemon=True)
        reader.start()
        self.wait(timeout)
        reader.join(timeout)
        return "".join(output), None


class _Descriptor:
    def __init__(self, number):
        self.number = number

    def __reduce__(self):
        return _received, (DupFd(self.number),)


def _received(duplicate):
    return duplicate.detach()


def _become(args, env, folder, output):
    import torch

    os.setsid()
    os.dup2(output, 1)
    os.dup2(output, 2)
    sys.stdout, sys.stderr = (os.fdopen(number, "w", 1, closefd=False) for number in (1, 2))
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    sys.path[:0] = env["PYTHONPATH"].split(os.pathsep)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    torch.set_num_threads(1)
    multiprocessing.set_start_method(None, force=True)
    module = args[0] == "-m"
    sys.argv = args[module:]
    if module:
        runpy.run_module(args[1], run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(args[0], run_name="__main__")
