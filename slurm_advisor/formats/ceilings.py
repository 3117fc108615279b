"""The largest values that a history or a cluster file may hold, so that products fit 64 bits."""

MAX_TIME_S = 2**33  # in the year 2242
MAX_DURATION_S = 2**30  # 34 years
MAX_COUNT = 2**24  # of CPUs, GPUs, nodes or tasks
MAX_MEMORY_MIB = 2**36
MAX_NODES = 200_000  # in one cluster
MAX_BILLING = 2**32
MAX_TRES = 2**53  # of a limit on any other resource, or on run minutes
