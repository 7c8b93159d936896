"""Data in parts that stay where they are: one part in this process, or many on a Dask cluster."""

import functools
import pickle
import warnings
from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

from skseq._validation import is_bag
from skseq.learn._sums import add
from skseq.learn._workers import Workers

# How many partial sums one task adds.
_FAN_IN = 4


class Shards:
    """The one part of some data that is in this process.

    Each method calls ``function(part, *arguments)`` on every part.
    """

    is_here = True

    def __init__(self, part: Any) -> None:
        self._part = part

    def map(self, function: Callable[..., Any], *arguments: Any) -> "Shards":
        """Keep the results where they are made."""
        return Shards(function(self._part, *arguments))

    def gather(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """List the results here."""
        return [function(self._part, *arguments)]

    def ask(self, function: Callable[..., Any], questions: Sequence[Any]) -> list[Any]:
        """Do that with an argument of its own for each part."""
        return [function(self._part, *questions)]

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Sum the results by `add`, in the order of the parts."""
        return function(self._part, *arguments)

    def sum_blocks(self, function: Callable[[Any], Any], workers: Workers) -> Any:
        """Sum a function over the blocks that each part lists."""
        return functools.reduce(add, workers.map(function, self._part), None)


def shards_of(read: Callable[..., Any], **data: Any) -> Shards:
    """Give ``read(*data)``, or if those are Dask bags that of each partition. X comes first."""
    if not any(map(is_bag, data.values())):
        return Shards(read(*data.values()))
    for name, own in data.items():
        if not (is_bag(own) or (own is None and name != "X")):
            raise TypeError(f"some of the data is in Dask bags, so {name} must be too")
        if own is not None and own.npartitions != data["X"].npartitions:
            raise ValueError(
                f"X has {data['X'].npartitions} partitions but {name} has {own.npartitions}. "
                "Take both from one bag, with pluck"
            )
    import dask
    from distributed import get_client

    try:
        client = get_client()
    except ValueError:
        raise ValueError("to fit on Dask bags, first start a distributed.Client") from None
    n = data["X"].npartitions
    columns = [
        [None] * n if own is None else own.to_delayed(optimize_graph=False) for own in data.values()
    ]
    tasks = [dask.delayed(_read)(k, read, *own) for k, own in enumerate(zip(*columns, strict=True))]
    return _Cluster(client, client.compute(tasks))


class Held:
    """A value that Dask must not look into. Its true size keeps Dask from moving it lightly."""

    def __init__(self, value: Any, size: int = 0) -> None:
        self.value, self._size = value, size

    def __sizeof__(self) -> int:
        return self._size


def _measured(value: Any) -> Held:
    from cloudpickle import dumps

    buffers: list[pickle.PickleBuffer] = []
    size = len(dumps(value, protocol=5, buffer_callback=buffers.append))
    return Held(value, size + sum(memoryview(own).nbytes for own in buffers))


def _read(k: int, read: Callable[..., Any], *parts: Any) -> Held:
    return _measured(call_on(k, Held(parts), Held((lambda own: read(*own), ()))).value)


def call_on(k: int, part: Held, request: Held, is_kept: bool = False) -> Held:
    """Apply a function and its arguments to partition k, which any error names."""
    function, arguments = request.value
    try:
        result = function(part.value, *arguments)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"partition {k}: {error}") from error
    return _measured(result) if is_kept else Held(result)


def _same(value: Held) -> Held:
    return value


def _added(first: Held, *rest: Held) -> Held:
    # Adding may change the first, which Dask keeps in case this task must run again.
    return Held(functools.reduce(add, (own.value for own in rest), deepcopy(first.value)))


def _sum_blocks(blocks: Any, function: Callable[[Any], Any]) -> Any:
    return Shards(blocks).sum_blocks(function, Workers())


class _Cluster(Shards):
    """Parts on Dask's workers. Each is the result of tasks, so Dask makes a lost one again."""

    is_here = False

    def __init__(self, client: Any, futures: list[Any]) -> None:
        self._client, self._futures = client, futures

    def map(self, function: Callable[..., Any], *arguments: Any) -> Shards:
        return _Cluster(self._client, self._each(function, arguments, is_kept=True))

    def gather(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return [own.value for own in self._client.gather(self._each(function, arguments))]

    def ask(self, function: Callable[..., Any], questions: Sequence[Any]) -> list[Any]:
        pairs = enumerate(zip(self._futures, questions, strict=True))
        answers = [
            self._submit(call_on, k, part, Held((function, [own]))) for k, (part, own) in pairs
        ]
        return [own.value for own in self._client.gather(answers)]

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        sums = self._each(function, arguments)
        while len(sums) > 1:
            sums = [
                self._submit(_added, *sums[k : k + _FAN_IN]) for k in range(0, len(sums), _FAN_IN)
            ]
        return sums[0].result().value

    def sum_blocks(self, function: Callable[[Any], Any], workers: Workers) -> Any:
        return self.total(_sum_blocks, function)

    def _each(
        self, function: Callable[..., Any], arguments: Any, is_kept: bool = False
    ) -> list[Any]:
        # Scattered data would be lost with its worker, but the scheduler keeps a task's arguments.
        request = self._submit(_same, Held((function, arguments)))
        return [
            self._submit(call_on, k, part, request, is_kept) for k, part in enumerate(self._futures)
        ]

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(function, *arguments, pure=False)
