"""Times whole processes."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

COVEY = (sys.executable, "-m", "covey")


class ResourceUsage(NamedTuple):
    seconds: float
    megabytes: float  # The peak resident size.


def run_process(*command: object, cwd: str | Path, **environment: str) -> ResourceUsage:
    start = time.perf_counter()
    arguments = list(map(str, command))
    with subprocess.Popen(
        arguments, cwd=cwd, env=os.environ | environment, stdout=subprocess.DEVNULL
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), arguments)
    return ResourceUsage(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6)
