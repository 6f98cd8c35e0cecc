"""Real processes that start without the seconds that importing torch takes. For Linux only.

Run as a script, this is a server that does the imports once and forks for each line of its input. It is not
multiprocessing's fork server, of which a process has only one, and which the local launcher needs for itself.
"""

import atexit
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

PRELOADED = ("batchlab.cli", "batchlab.experiment", "torch._dynamo")


class WarmProcess:
    """A forked script, with the part of Popen's interface that tests use."""

    def __init__(self, folder):
        self._folder = folder
        self.pid = self._wait_for("pid", timeout=200)

    @property
    def returncode(self):
        return self._read("returncode")

    def poll(self):
        return self.returncode

    def send_signal(self, number):
        os.kill(self.pid, number)

    def communicate(self, timeout=200):
        self._wait_for("returncode", timeout)
        return tuple((self._folder / name).read_text() for name in ("stdout", "stderr"))

    def family(self):
        """Return the ids of the living processes in the script's session: itself, and all that it started."""
        found = []
        for path in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):
                state, _, _, session, *_ = path.read_text().rpartition(")")[2].split()
                if state != "Z" and int(session) == self.pid:
                    found.append(int(path.parent.name))
        return found

    def _read(self, name):
        with suppress(FileNotFoundError, ValueError):
            return int((self._folder / name).read_text())
        return None

    def _wait_for(self, name, timeout):
        deadline = time.monotonic() + timeout
        while (number := self._read(name)) is None:
            assert _server().poll() is None, "The fork server has stopped"
            assert time.monotonic() < deadline, f"No {name} after {timeout} seconds"
            time.sleep(0.02)
        return number


@contextmanager
def running_warm(script, *arguments, cwd, env=None):
    """Run a script in a session of its own, with `env` added to the environment. No process outlives the block."""
    with tempfile.TemporaryDirectory() as folder:
        request = [folder, list(map(str, [script, *arguments])), str(cwd), os.environ | (env or {})]
        print(json.dumps(request), file=_server().stdin, flush=True)
        process = WarmProcess(Path(folder))
        try:
            yield process
        finally:
            for pid in process.family():
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            process.communicate()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return str(probe.getsockname()[1])


def rank_environment(rank, port, per_node):
    """Return the variables that torchrun would give to one of two ranks that meet on loopback."""
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    ranks = {"RANK": rank, "WORLD_SIZE": 2, "LOCAL_RANK": rank % per_node, "LOCAL_WORLD_SIZE": per_node}
    return meeting | {name: str(value) for name, value in ranks.items()}


def run_on_two_ranks(script, cwd):
    port = free_port()
    first, second = (running_warm(script, cwd=cwd, env=rank_environment(rank, port, per_node=2)) for rank in (0, 1))
    with first as main, second as other:
        errors = [process.communicate(timeout=300)[1] for process in (main, other)]
        assert (main.returncode, other.returncode) == (0, 0), errors


@cache
def _server():
    server = subprocess.Popen([sys.executable, __file__], stdin=subprocess.PIPE, text=True)
    atexit.register(server.communicate)  # It ends with its input.
    return server


def _serve():
    """Return a request in the process that is to run it, or None in the server once its input has ended."""
    for line in sys.stdin:
        request = json.loads(line)
        if os.fork() == 0:  # A supervisor, so that the server need not wait.
            if (pid := os.fork()) == 0:
                return request
            Path(request[0], "returncode").write_text(str(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])))
            os._exit(0)
    return None


def _run(folder, argv, cwd, env):
    os.setsid()
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        os.dup2(os.open(Path(folder, name), os.O_RDWR | os.O_CREAT | os.O_APPEND), descriptor)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # It is ignored if pytest runs in the background.
    os.chdir(cwd)
    os.environ.update(env)
    sys.argv = argv
    Path(folder, "pid").write_text(str(os.getpid()))
    runpy.run_path(argv[0], run_name="__main__")


if __name__ == "__main__":
    from batchlab.system.machine import import_quickly

    for module in PRELOADED:
        import_quickly(module)
    if request := _serve():
        _run(*request)
