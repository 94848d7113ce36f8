"""The measured side of `cost.py`."""

import json
import os
import sys


def serve(workloads):
    """For each line of input, prints what each workload returns: the seconds that a step took."""
    # Every tool is timed on one core. Threads that have already started keep all of them.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for _ in sys.stdin:
        print(json.dumps({name: 1e6 * time() for name, time in workloads.items()}), flush=True)
    # The other profilers would now spend seconds on their results, which is not counted.
    os._exit(0)
