"""The clock that times a pass. A loader may take off it what a training run does only once."""

import time

_left_out_seconds = 0.0


def now() -> float:
    return time.monotonic() - _left_out_seconds


def leave_out(seconds: float) -> None:
    global _left_out_seconds
    _left_out_seconds += seconds
