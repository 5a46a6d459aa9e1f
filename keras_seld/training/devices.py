"""Data-parallel training, on every device that the backend sees."""

import json
import math
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, TypeVar

import keras
import numpy as np

from keras_seld.utils.errors import SELDError, listed
from keras_seld.utils.parallel import usable_cores

Result = TypeVar("Result")

_FAULT = "that one of them has met a fault, which its own output names"


def accelerator() -> str | None:
    """The type of accelerator that the backend computes on: "gpu", "tpu", or None for none."""
    if keras.backend.backend() == "torch":
        import torch

        return "gpu" if torch.cuda.is_available() or torch.mps.is_available() else None
    types = {device.split(":")[0] for device in keras.distribution.list_devices()}
    return next((name for name in ("tpu", "gpu") if name in types), None)


def join_hosts(
    coordinator: str | None = None, processes: int | None = None, process_id: int | None = None
) -> None:
    """Wait for the other processes of a run. The coordinator listens on its address alone."""
    if keras.backend.backend() != "jax":
        raise SELDError("training on several hosts needs KERAS_BACKEND=jax")
    if coordinator is None or processes is None or process_id not in range(processes):
        raise SELDError("give `coordinator`, `processes=N`, and a `process_id` from 0 to N - 1")
    import jax

    try:
        jax.distributed.initialize(
            coordinator, processes, process_id, coordinator_bind_address=coordinator
        )
    except (RuntimeError, ValueError) as error:
        raise SELDError(f"cannot join {coordinator}: {str(error).splitlines()[0]}") from None


class Devices:
    """The devices of all processes of a run, or with `all_of_them` off, one.

    Attributes:
        count: Among how many a batch is divided.
        shard: This process's number, and how many there are. Process 0 is the chief.
    """

    def __init__(self, *, all_of_them: bool = True) -> None:
        self.count, self.shard = 1, (0, 1)
        self._scope: Callable[[], Any] = nullcontext
        if all_of_them and keras.backend.backend() == "jax":
            import jax

            self.count, self.shard = jax.device_count(), (jax.process_index(), jax.process_count())
            if self.count > 1:
                self._scope = keras.distribution.DataParallel(auto_shard_dataset=False).scope
        elif all_of_them and keras.backend.backend() == "tensorflow":
            import tensorflow as tf

            found = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
            self.count = len(found)
            if self.count > 1:
                self._scope = tf.distribute.MirroredStrategy(found).scope

    @property
    def chief(self) -> bool:
        """Whether this process is the one that validates and writes."""
        return self.shard[0] == 0

    def __str__(self) -> str:
        name = (accelerator() or "cpu").upper()
        devices = name if self.count == 1 else f"{self.count} {name}s"
        cores = "1 core" if usable_cores() == 1 else f"{usable_cores()} cores"
        remark = "" if accelerator() else f" ({cores}; no GPU was found)"
        return f"{devices}{remark}, with {keras.backend.backend()}"

    def batch_size(self, wanted: int) -> int:
        """The next size that the devices can share evenly."""
        return math.ceil(wanted / self.count) * self.count

    def scope(self) -> Any:
        """A model that is built and compiled in this context is mirrored on all devices."""
        return self._scope()

    def fitting(self) -> Any:
        """The context for such a model's `fit`. On TensorFlow it carries its strategy along."""
        return self._scope() if keras.backend.backend() == "jax" else nullcontext()

    def on_chief(self, work: Callable[[], Result]) -> Result:
        """Do the work on one device of the chief. All get its result as JSON, or its error."""
        outcome: dict[str, Any] = {}
        with _one_device():
            if self.shard[1] == 1:
                return work()
            try:
                outcome["result"] = work() if self.chief else None
            except (SELDError, OSError) as error:
                outcome["error"] = str(error)
        outcome = json.loads(_broadcast(json.dumps(outcome).encode()))
        if "error" in outcome:
            raise SELDError(outcome["error"])
        return outcome["result"]

    def on_all(self, work: Callable[[], Result]) -> Result:
        """Do the work in every process. If it fails in one, none is left waiting for it."""
        try:
            result = work()
        except (SELDError, OSError):
            with suppress(SELDError):
                self.require_same({_FAULT: True})
            raise
        self.require_same({_FAULT: False})
        return result

    def read_on_chief(self, path: Path) -> bytes:
        """One of the chief's files, so that hosts need no file system in common."""
        content = path.read_bytes() if self.chief else b""
        return _broadcast(content) if self.shard[1] > 1 else content

    def require_same(self, values: dict[str, Any]) -> None:
        """Raise in every process, unless all have the same values."""
        if self.shard[1] == 1:
            return
        from jax.experimental.multihost_utils import process_allgather

        digests = [zlib.crc32(json.dumps(value).encode()) for value in values.values()]
        gathered = process_allgather(np.array(digests, np.uint32))
        if differing := [key for key, row in zip(values, gathered.T, strict=True) if np.ptp(row)]:
            raise SELDError(f"the processes of this run differ in {listed(differing)}")


@contextmanager
def _one_device() -> Iterator[None]:
    distribution = keras.distribution.distribution()
    keras.distribution.set_distribution(None)
    try:
        yield
    finally:
        keras.distribution.set_distribution(distribution)


def _broadcast(content: bytes) -> bytes:
    from jax.experimental.multihost_utils import broadcast_one_to_all

    size = int(broadcast_one_to_all(np.int32(len(content))))
    padded = content.ljust(1 << max(size, 256).bit_length())  # each new length is compiled anew
    return broadcast_one_to_all(np.frombuffer(padded, np.uint32)).tobytes()[:size]
