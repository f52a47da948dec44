"""A child process that evaluates whatever may be costly, under limits that the kernel enforces.

It starts when it is first needed, again after it has broken a limit, and ends when it is idle.
"""

import os
import pickle
import resource
import select
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from controller.policy.expressions import library
from controller.policy.expressions.library import EvaluationError
from controller.policy.expressions.slicing import sliced

MAX_SECONDS = 1
"""Of processor time, so that a busy machine gives the same answers as an idle one."""
MAX_BYTES = 50_000_000
OUT_OF_TIME, OUT_OF_MEMORY = "The worker ran out of time", "The worker ran out of memory"
BROKEN = "The worker could not run"
_IDLE_SECONDS = 30

_Request = tuple[str, tuple[str, ...], bytes]
"""The expression, the names of its variables, and their values as JSON text."""
_Answer = bool | bytes | EvaluationError


class Worker:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def run(self, request: _Request) -> bool | bytes:
        """The result as a bool, or else as JSON text. It blocks this thread, but no other."""
        with self._lock:
            while (answer := self._ask(request)) is None:
                pass
        if isinstance(answer, EvaluationError):
            raise answer
        return answer

    def _ask(self, request: _Request) -> _Answer | None:
        """None if the process had ended for being idle."""
        try:
            process = self._process = self._process or _start()
        except OSError:
            return EvaluationError(BROKEN)
        assert process.stdin
        assert process.stdout
        with suppress(BrokenPipeError, EOFError, pickle.UnpicklingError):
            pickle.dump(request, process.stdin)
            process.stdin.flush()
            answer: _Answer = pickle.load(process.stdout)
            return answer
        self._process = None
        with suppress(BrokenPipeError), process:
            pass  # Closes the pipes.
        if (status := process.wait()) == 0:
            return None
        if status == -signal.SIGPROF:
            return EvaluationError(OUT_OF_TIME)
        # The library aborts or crashes when it is refused memory.
        refused = status in (-signal.SIGABRT, -signal.SIGSEGV)
        return EvaluationError(OUT_OF_MEMORY if refused else BROKEN)


def _start() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,  # The library may quote data there.
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])},
        start_new_session=True,
    )


def _serve() -> None:
    _evaluate("1", (), b"{}")  # Loads what the library loads once, before the limit is set.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core file could hold a Secret's values.
    # Only Linux enforces this limit. Elsewhere, the limit on time is the only one.
    with suppress(OSError, ValueError):
        pages = int(Path("/proc/self/statm").read_text().split()[0])
        limit = pages * resource.getpagesize() + MAX_BYTES
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    requests, answers = sys.stdin.buffer, sys.stdout.buffer
    while select.select([requests], [], [], _IDLE_SECONDS)[0]:
        signal.setitimer(signal.ITIMER_PROF, MAX_SECONDS)  # Its signal ends the process.
        try:
            pickle.dump(_evaluate(*pickle.load(requests)), answers)
        except EOFError:
            return
        except MemoryError:
            os.abort()
        answers.flush()


def _evaluate(source: str, variables: tuple[str, ...], encoded: bytes) -> _Answer:
    for program in _programs(source, variables):
        try:
            value = library.run(program, library.decode(encoded), "{" in source)
            return value if isinstance(value, bool) else library.encode(value)
        except EvaluationError as error:
            failure = EvaluationError(str(error))
        # Slicing adds a few iterations, so the expression as it was written may still fit.
        if library.OUT_OF_ITERATIONS not in str(failure):
            break
    return failure


@lru_cache(16)
def _programs(source: str, variables: tuple[str, ...]) -> list[Any]:
    programs = [library.environment(variables).compile(source)]
    if (rewritten := sliced(source)) != source:
        with suppress(RuntimeError):  # The rewritten expression may be nested too deeply.
            programs.insert(0, library.environment(variables, with_keys=True).compile(rewritten))
    return programs


if __name__ == "__main__":
    _serve()
