"""Imports torch once, runs no op, and forks a child for each script that it is asked to run.

A request is a line of JSON on stdin. The answer is the child's exit status, on a line of stdout.
"""

import gc
import json
import os
import random
import runpy
import signal
import sys
import traceback
from contextlib import nullcontext, suppress

import numpy.random
import torch

with suppress(ImportError):
    import torch._dynamo  # The first optimizer would import it, which takes seconds.


def run(arguments, folder, run_file, timeout):
    signal.alarm(timeout)
    os.chdir(folder)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(os.open("stdout", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 1)
    os.dup2(os.open("stderr", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    # A new process has its generators from entropy. This precedes the recording, so it is not the script's seeding.
    torch.seed()
    numpy.random.seed()
    random.seed()
    sys.argv = arguments
    recording = nullcontext()
    if run_file:
        import samebits

        recording = samebits.record(run_file)
    with recording:
        runpy.run_path(arguments[0], run_name="__main__")


def serve():
    gc.freeze()
    for line in sys.stdin:
        child = os.fork()
        if child == 0:
            status = 1
            try:
                run(**json.loads(line))
                status = 0
            except BaseException:
                traceback.print_exc()
            finally:
                sys.stdout.flush()
                sys.stderr.flush()
                os._exit(status)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


if __name__ == "__main__":
    serve()
    os._exit(0)  # Unloading torch would take a second.
