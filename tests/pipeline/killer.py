"""For each number N on standard input: runs the job, with a SIGKILL at its Nth change to a file.

Each run is a fork, which spares it the import of Beam. Its exit status goes to standard output.
"""

import itertools
import os
import signal
import sys

import beam_xform.cli.run  # noqa: F401
from beam_xform.cli import main
from tests import loop


def run_until(last_change, job):
    changes = itertools.count(1)

    def watch(event, arguments):
        is_write = event == "open" and "w" in (arguments[1] or "")
        if (is_write or event in ("os.rename", "os.remove")) and next(changes) == last_change:
            os.kill(os.getpid(), signal.SIGKILL)

    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    sys.dont_write_bytecode = True
    sys.addaudithook(watch)
    os._exit(main(["run", job], standalone_mode=False))


if __name__ == "__main__":
    loop.install()
    for line in sys.stdin:
        if not os.fork():
            run_until(int(line), sys.argv[1])
        print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
