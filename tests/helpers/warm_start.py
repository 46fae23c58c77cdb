"""Real `risfleet` processes that start in milliseconds: forks of one that has done the imports already.

Each has its own id, streams, signals and exit status. What it cannot show is a fault in starting from
nothing, so the tests of that use `COLD`.
"""

import multiprocessing
import os
import runpy
import subprocess
import sys
from multiprocessing import forkserver
from multiprocessing.connection import Connection

COLD = [sys.executable, "-m", "risfleet"]
CAN_FORK = sys.platform == "linux"


def warm_up():
    multiprocessing.set_forkserver_preload(["__main__", "warm_imports", __name__])
    forkserver.ensure_running()


def start(*arguments, module="risfleet", **options):
    """Like `subprocess.Popen(["python", "-m", module, *arguments], **options)`."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return (_Forked if CAN_FORK else subprocess.Popen)(command, **options)


def run(*arguments, input="", **options):
    """Like `subprocess.run`, with the output captured as text."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with start(*arguments, encoding="utf-8", **pipes, **options) as process:
        try:
            stdout, stderr = process.communicate(input, timeout=500)
        finally:
            process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


class _Forked(subprocess.Popen):
    """Popen still makes and reads the pipes; only starting and waiting differ."""

    def _execute_child(self, args, _program, preexec_fn, _close_fds, _pass_fds, cwd, env, *rest):
        pipes, new_session = rest[3:9], rest[-2]
        ends = pipes[0], pipes[3], pipes[5]
        streams = [Connection(os.dup(number if end < 0 else end)) for number, end in enumerate(ends)]
        environment = dict(os.environ if env is None else env)
        if environment.get("RISFLEET_START_METHOD") == "forkserver":
            del environment["RISFLEET_START_METHOD"]  # That is for the test's own process.
        is_ready, ready = multiprocessing.Pipe(duplex=False)
        warm_up()
        self._process = multiprocessing.get_context("forkserver").Process(
            target=_become_command,
            args=(args[2:], cwd, environment, streams, new_session, preexec_fn, ready),
        )
        self._process.start()
        self.pid = self._process.pid
        for end in (*streams, ready):
            end.close()
        self._close_pipe_fds(*pipes)
        with is_ready:
            is_ready.recv()

    def _internal_poll(self, _deadstate=None):
        self.returncode = self._process.exitcode
        return self.returncode

    def _wait(self, timeout):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode


def _become_command(arguments, folder, environment, streams, new_session, prepare, ready):
    for number, stream in enumerate(streams):
        with stream:
            os.dup2(stream.fileno(), number)
    sys.stdin = os.fdopen(0, closefd=False)
    sys.stdout = os.fdopen(1, "w", closefd=False)
    sys.stderr = os.fdopen(2, "w", buffering=1, errors="backslashreplace", closefd=False)
    sys.argv = arguments
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder or ".")
    if new_session:
        os.setsid()
    if prepare:
        prepare()
    with ready:
        ready.send(None)
    runpy.run_module(arguments[0], run_name="__main__", alter_sys=True)
