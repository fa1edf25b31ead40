"""What the peers of the all-reduce share: the cases' sizes, and timing two ranks in step."""

import statistics
from collections.abc import Callable
from time import perf_counter

RANKS = 2
SAMPLES = 15
# The calls of a batch move about this many bytes.
BATCH_BYTES = 1 << 19


def elements(case: str) -> int:
    """The f32 in `allreduce_64mb` or `allreduce_4kb`."""
    size = case.removeprefix("allreduce_")
    return int(size[:-2]) * {"kb": 1 << 10, "mb": 1 << 20}[size[-2:]] // 4


def median(case: str, work: Callable[[], object]) -> float:
    """The median time of a call. No clock decides how many are made, so all ranks make as many."""
    batch = max(1, BATCH_BYTES // (4 * elements(case)))
    times: list[float] = []
    for _ in range(3 + SAMPLES):
        start = perf_counter()
        for _ in range(batch):
            work()
        times.append((perf_counter() - start) / batch)
    return statistics.median(times[-SAMPLES:])
