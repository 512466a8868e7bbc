"""Sharing work among threads, for code that releases the GIL."""

import collections
import contextlib
import operator
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

MOST_AHEAD = 8
"""More threads would hold more memory, and would mostly wait for the GIL."""


def mapped_ahead[Item, Done](work: Callable[[Item], Done], items: Iterable[Item], threads: int) -> Iterator[Done]:
    """Like `map`, but each thread works on one of the items that come next."""
    if (threads := min(threads, MOST_AHEAD)) == 1:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        begun: collections.deque[Future[Done]] = collections.deque()
        for item in items:
            begun.append(pool.submit(work, item))
            if len(begun) == threads:
                yield begun.popleft().result()
        while begun:
            yield begun.popleft().result()


@contextlib.contextmanager
def in_background(threads: int) -> Iterator[Callable[[Callable[[], None]], None]]:
    """Gives a function that leaves some work to a thread. An error is raised by a later call, or at the end."""
    if (threads := min(threads, MOST_AHEAD)) == 1:
        yield operator.call
        return
    begun: collections.deque[Future[None]] = collections.deque()

    def begin(work: Callable[[], None]) -> None:
        begun.append(pool.submit(work))
        while begun and (len(begun) > 2 * threads or begun[0].done()):
            begun.popleft().result()

    with ThreadPoolExecutor(threads) as pool:
        yield begin
    for future in begun:
        future.result()
