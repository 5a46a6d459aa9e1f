"""keras-tuner's chief and workers as processes on this machine."""

import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

from keras_seld.utils.errors import SELDError
from keras_seld.utils.parallel import usable_cores
from keras_seld.utils.progress import log

LOOPBACK = "127.0.0.1"


def oracle_variables(host: str) -> dict[str, str]:
    """The environment that names the chief. Without `no_grpc_proxy`, gRPC would ask a proxy."""
    direct = os.environ.get("no_grpc_proxy") or os.environ.get("no_proxy")  # noqa: SIM112
    return {"KERASTUNER_ORACLE_IP": host, "no_grpc_proxy": f"{direct},{host}" if direct else host}


def run_workers(folder: Path, count: int) -> None:
    """Run the search in a folder to its end. The chief listens on loopback alone."""
    with socket.create_server((LOOPBACK, 0)) as probe:
        port = probe.getsockname()[1]
    threads = str(max(usable_cores() // count, 1))
    shared = {"OMP_NUM_THREADS": threads, "TF_NUM_INTRAOP_THREADS": threads, **os.environ}
    shared |= oracle_variables(LOOPBACK) | {"KERASTUNER_ORACLE_PORT": str(port)}
    processes = []
    (folder / "trials").mkdir(exist_ok=True)
    log(f"Starting {count} workers; each logs to {folder / 'trials'}")
    try:
        for name in ("chief", *(f"worker{number}" for number in range(count))):
            with (folder / "trials" / f"{name}.log").open("w") as output:
                processes.append(
                    subprocess.Popen(
                        [sys.executable, "-m", "keras_seld.tuning", str(folder)],
                        env=shared | {"KERASTUNER_TUNER_ID": name},
                        stdin=subprocess.PIPE,
                        stdout=output,
                        stderr=output,
                    )
                )
        chief, *workers = processes
        while chief.poll() is None and any(worker.poll() is None for worker in workers):
            if any(worker.poll() for worker in workers):
                break
            time.sleep(0.2)
        if any(process.poll() for process in processes):
            raise SELDError(f"a process of the search failed; see the logs in {folder / 'trials'}")
    finally:
        for process in processes:
            process.kill()
            process.communicate()


def exit_with_parent() -> None:
    """The parent holds standard input open, so that even its SIGKILL leaves no orphan."""

    def wait() -> None:
        os.read(0, 1)
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
