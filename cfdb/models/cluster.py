"""The same search, block by block, on the workers of a Dask cluster."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from cfdb import progress
from cfdb.errors import Error, missing_extra
from cfdb.kernels.lists import Lists

Work = Callable[[Any, Any], Lists]

_CONNECT_SECONDS = 10
_BLOCKS_IN_FLIGHT_PER_THREAD = 4
# Workers are given the matrix again this many times, if every one that held it is lost.
_ATTEMPTS = 3


def each(address: str, work: Work, search: Any, blocks: list[Any]) -> Iterator[Lists]:
    """`work(search, block)` for each block, in the order that workers finish them."""
    try:
        import distributed
    except ImportError:
        raise missing_extra("--scheduler", "dask") from None
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise Error(f"No Dask scheduler answers at {address}. Check the address.") from error
    with client:
        left = set(blocks)
        for _ in range(_ATTEMPTS):
            for block, lists in _run(client, work, search, sorted(left)):
                left.remove(block)
                progress.step("Finding neighbours", len(blocks) - len(left), len(blocks))
                yield lists
            if not left:
                return
    raise Error("The cluster kept losing its workers. Check that each has memory for the ratings.")


def _run(client: Any, work: Work, search: Any, blocks: list[Any]) -> Iterator[tuple[Any, Lists]]:
    """Results until all are in, or until the cluster has lost the matrix."""
    import distributed

    try:
        client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
    except TimeoutError:
        raise Error("The Dask cluster has no workers. Start some with `dask worker`.") from None
    progress.step("Sending the ratings to the workers")
    [shared] = client.scatter([search], broadcast=True, hash=False)
    waiting, sent = iter(blocks), {}
    finished = distributed.as_completed(loop=client.loop)

    def send(count: int) -> None:
        for block in islice(waiting, count):
            future = client.submit(work, shared, block, pure=False)
            sent[future.key] = block
            finished.add(future)

    send(_BLOCKS_IN_FLIGHT_PER_THREAD * max(sum(client.nthreads().values()), 1))
    for future in finished:
        try:
            lists = future.result()
        except (distributed.CancelledError, distributed.KilledWorker):
            return
        except ImportError as error:
            raise Error(f"A worker cannot import cfdb ({error}). Install it on each.") from error
        yield sent[future.key], lists
        send(1)
