"""For each number on standard input: follows the job, and kills it after that many seconds.

Each run is a fork, which spares it the largest imports. Its exit status goes to standard output.
"""

import os
import signal
import sys
import time

import polars  # noqa: F401

import beam_xform.cli.run  # noqa: F401
from beam_xform.cli import main
from beam_xform.connectors.base import Target
from beam_xform.connectors.sql import database

if __name__ == "__main__":
    Target.interval = 0  # So that a kill finds it at work.
    database.CHUNK_BYTES = 200_000
    for line in sys.stdin:
        if not (child := os.fork()):
            os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
            os._exit(main(["run", sys.argv[1], "--follow"], standalone_mode=False))
        time.sleep(float(line))
        os.kill(child, signal.SIGKILL)
        print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
