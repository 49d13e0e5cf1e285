"""Repeat a call to a service after a temporary error."""

from collections.abc import Callable, Sequence

from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_chain, wait_fixed


def retrying(waits: Sequence[float], passing: Callable[[BaseException], bool]) -> Retrying:
    """Make a caller that tries again after each of `waits` seconds while `passing(error)` holds, and then raises."""
    wait, stop = wait_chain(*map(wait_fixed, waits)), stop_after_attempt(len(waits) + 1)
    return Retrying(wait=wait, stop=stop, retry=retry_if_exception(passing), reraise=True)
