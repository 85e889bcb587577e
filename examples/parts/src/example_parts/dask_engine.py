"""`engine=dask`: computes units on a Dask cluster on this machine, which listens on loopback."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any

from distributed import Client, LocalCluster  # type: ignore[import-not-found]

from runner import Engine


class DaskEngine(Engine):
    def __init__(self, resources: Any) -> None:
        super().__init__(resources)
        self._cluster = LocalCluster(
            n_workers=max(1, resources.workers // resources.unit_cpus),
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
        )
        self._client = Client(self._cluster, set_as_default=False)
        self._executor: Executor = self._client.get_executor(pure=False)

    def submit(self, work: Callable[[], Any]) -> Future[Any]:
        return self._executor.submit(work)

    def close(self) -> None:
        self._executor.shutdown(wait=False)
        self._client.close()
        self._cluster.close()
