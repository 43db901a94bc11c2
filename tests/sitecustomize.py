"""Python runs this in each process that a test starts, since this folder is on its path."""

import gc
import os

# Tests run side by side, so no core is spare. Threads and helpers for one would only wait for it.
os.sched_getaffinity = lambda pid: {0}
gc.set_threshold(100_000)  # as our command line does, which Prefect's processes do not
os.fsync = lambda descriptor: None  # no test cuts the power, and all would wait for the disk
