"""Data that stays on the workers of a Dask cluster, one shard for each partition of a bag."""

import functools
import pickle
import warnings
from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any, NamedTuple, TypeVar

from skseq._validation import is_bag
from skseq.learn._sums import add

T = TypeVar("T")

# How many partial sums one task adds.
_FAN_IN = 4


class Opaque:
    """A value that Dask must not look into. Knowing its true size, Dask avoids moving it."""

    def __init__(self, value: Any, n_bytes: int = 0) -> None:
        self.value, self._n_bytes = value, n_bytes

    def __sizeof__(self) -> int:
        return self._n_bytes


class PartitionCall(NamedTuple):
    """The call ``function(partition, *arguments)``."""

    function: Callable[..., Any]
    arguments: tuple[object, ...]


class Shards:
    """One object for each partition. Each is the result of tasks, so Dask can remake a lost one.

    The methods call ``function(shard, *arguments)`` on every shard, on the worker that holds it.
    """

    def __init__(self, client: Any, futures: list[Any]) -> None:
        self._client, self._futures = client, futures

    def map(self, function: Callable[..., object], *arguments: object) -> "Shards":
        """Keep the results on the workers, as new shards."""
        call = PartitionCall(function, arguments)
        return Shards(self._client, self._submit_to_all(call, stays_on_worker=True))

    def gather(self, function: Callable[..., T], *arguments: object) -> list[T]:
        """Fetch the results, in the order of the shards."""
        return self._fetch(self._submit_to_all(PartitionCall(function, arguments)))

    def gather_each(self, function: Callable[..., T], arguments: Sequence[object]) -> list[T]:
        """Fetch ``function(shard k, arguments[k])`` for every k."""
        futures = []
        for k, (shard, argument) in enumerate(zip(self._futures, arguments, strict=True)):
            call = Opaque(PartitionCall(function, (argument,)))
            futures.append(self._submit(call_on_partition, k, shard, call))
        return self._fetch(futures)

    def total(self, function: Callable[..., T | None], *arguments: object) -> T:
        """Sum the results by `add`, in a fixed order, and fetch only the sum.

        A shard with nothing to add may give None, as long as some shard gives a result.
        """
        sums = self._submit_to_all(PartitionCall(function, arguments))
        while len(sums) > 1:
            sums = [
                self._submit(_sum, *sums[k : k + _FAN_IN]) for k in range(0, len(sums), _FAN_IN)
            ]
        return sums[0].result().value

    def _submit_to_all(self, call: PartitionCall, stays_on_worker: bool = False) -> list[Any]:
        # Scattered data would be lost with its worker, but the scheduler keeps a task's arguments.
        shared_call = self._submit(_identity, Opaque(call))
        return [
            self._submit(call_on_partition, k, shard, shared_call, stays_on_worker)
            for k, shard in enumerate(self._futures)
        ]

    def _submit(self, function: Callable[..., Opaque], *arguments: object) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(function, *arguments, pure=False)

    def _fetch(self, futures: list[Any]) -> list[Any]:
        return [result.value for result in self._client.gather(futures)]


def shards_of(read: Callable[..., object], **bags: Any) -> Shards:
    """Give ``read(*partitions)`` for each partition of some bags. Any but X may be None."""
    for name, bag in bags.items():
        if bag is None and name != "X":
            continue
        if not is_bag(bag):
            raise TypeError(f"some of the data is in Dask bags, so {name} must be too")
        if bag.npartitions != bags["X"].npartitions:
            raise ValueError(
                f"X has {bags['X'].npartitions} partitions but {name} has {bag.npartitions}. "
                "Take both from one bag, with pluck"
            )
    import dask
    from distributed import get_client

    try:
        client = get_client()
    except ValueError:
        raise ValueError("to fit on Dask bags, first start a distributed.Client") from None
    n_partitions = bags["X"].npartitions
    partitions_by_bag = [
        [None] * n_partitions if bag is None else bag.to_delayed(optimize_graph=False)
        for bag in bags.values()
    ]
    tasks = [
        dask.delayed(_read_partition)(k, read, *partitions)
        for k, partitions in enumerate(zip(*partitions_by_bag, strict=True))
    ]
    return Shards(client, client.compute(tasks))


def call_on_partition(k: int, shard: Opaque, call: Opaque, stays_on_worker: bool = False) -> Opaque:
    """Apply a `PartitionCall` to shard k. An error in the data then names that partition."""
    function, arguments = call.value
    try:
        result = function(shard.value, *arguments)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"partition {k}: {error}") from error
    return Opaque(result, _pickled_size(result) if stays_on_worker else 0)


def _read_partition(k: int, read: Callable[..., object], first: object, *others: object) -> Opaque:
    call = Opaque(PartitionCall(read, others))
    return call_on_partition(k, Opaque(first), call, stays_on_worker=True)


def _pickled_size(value: object) -> int:
    from cloudpickle import dumps

    buffers: list[pickle.PickleBuffer] = []
    n_bytes = len(dumps(value, protocol=5, buffer_callback=buffers.append))
    return n_bytes + sum(memoryview(buffer).nbytes for buffer in buffers)


def _identity(value: Opaque) -> Opaque:
    return value


def _sum(first: Opaque, *others: Opaque) -> Opaque:
    # Adding may change the first, which Dask keeps in case this task must run again.
    return Opaque(functools.reduce(add, (other.value for other in others), deepcopy(first.value)))
