"""A Dask cluster as something that runs pieces."""

import re
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from typing import Any

from streamcentroid.errors import TryAgainError, UsageError
from streamcentroid.version import __version__

PATIENCE = 10  # seconds to wait for the scheduler, or for a first worker
LOSS_PATIENCE = 60  # and for a worker to come back, once all are gone


class Dask:
    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise UsageError("--cluster needs Dask. Install it: pip install distributed") from None
        self._name = "the cluster at " + re.sub(r"(?<=://).*@", "", address)  # less any login
        connected: Future[Any] = Future()

        def connect() -> None:
            try:
                # Results skip the scheduler only where workers are surely within reach.
                direct = bool(re.match(r"(\w+://)?(127\.0\.0\.1|localhost):", address))
                client = distributed.Client(
                    address, timeout=PATIENCE, set_as_default=False, direct_to_workers=direct
                )
                connected.set_result(client)
            except Exception as error:
                connected.set_exception(error)

        # Dask's own timeout does not cover a port where something else listens in silence.
        threading.Thread(target=connect, daemon=True).start()
        try:
            self._client = connected.result(PATIENCE + 1)
        except ValueError:
            raise UsageError(f"Cannot use {self._name}. Write it as tcp://HOST:PORT.") from None
        except (OSError, RuntimeError):
            raise TryAgainError(
                f"Cannot reach {self._name}. Check the address, and that its scheduler runs."
            ) from None

    def close(self) -> None:
        self._client.close()

    def threads(self) -> int:
        """The workers' threads in all, once there are some and they run this version."""

        def version() -> str:  # nested, so that it reaches a worker that lacks the package
            try:
                from streamcentroid.version import __version__ as installed
            except ImportError:
                return "none"
            return installed

        self._await_workers(PATIENCE)
        for worker, found in self._client.run(version).items():
            if found != __version__:
                raise UsageError(
                    f"Worker {worker} has streamcentroid version {found}, and this machine has "
                    f"{__version__}. Install the same version on every worker."
                )
        return sum(self._client.nthreads().values())

    def _await_workers(self, patience: float) -> None:
        deadline = time.monotonic() + patience
        while not self._client.nthreads():
            if time.monotonic() > deadline:
                raise TryAgainError(f"There are no workers in {self._name}. Start some.")
            time.sleep(0.2)

    @contextmanager
    def _watching(self) -> Iterator[None]:
        """Tell the loss of the cluster from a task's own error."""
        from distributed import KilledWorker

        try:
            yield
        except Exception as error:
            lost = isinstance(error, KilledWorker | CancelledError | OSError)
            if not lost and self._client.status == "running":
                raise
            raise TryAgainError(
                f"Lost {self._name}: {error}. Check its logs and memory, then run again."
            ) from error

    def submit(self, task: Callable[[], Any]) -> "_Task":
        with self._watching():
            return _Task(self, self._client.submit(task, pure=False))

    def wait(self, future: Any) -> Any:
        """A task's result. It stays on its worker until now, so the driver holds one at a time."""
        with self._watching():
            while True:
                try:
                    return future.result(timeout=2)
                except TimeoutError:
                    self._await_workers(LOSS_PATIENCE)


class _Task:
    """As much of a `concurrent.futures.Future` as the scheduler uses."""

    def __init__(self, cluster: Dask, future: Any) -> None:
        self._cluster, self._future = cluster, future

    def result(self) -> Any:
        return self._cluster.wait(self._future)

    def cancel(self) -> None:
        self._future.release()
