"""The launcher's side: Hydra prepares each job here, and a worker runs it."""

import os
import signal
import sys
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.core.utils import JobReturn, JobStatus, run_job
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, open_dict

from batchlab.config.trust import foreign_targets
from batchlab.errors import UserError, whole_number
from batchlab.runs.folder import RunFolder, read_json
from batchlab.runs.log import quietly, warn_once
from batchlab.sweeps.local.capacity import Capacity, Place
from batchlab.sweeps.local.serving import Order, Outcome
from batchlab.sweeps.local.workers import Worker, import_ahead
from batchlab.sweeps.task import asked_of, score_of, task, tell_of_failure
from batchlab.system.faults import MachineFault, resume_command
from batchlab.system.machine import import_quickly, usable_cores, usable_memory
from batchlab.system.progress import Bars, progress_bars

STOPPED = (0, -signal.SIGTERM, -signal.SIGINT, -9)
"""The exit codes of a worker that something outside it ended."""


@dataclass(eq=False)
class _Job:
    config: DictConfig
    result: JobReturn
    order: Order | None
    place: Place = field(default_factory=lambda: Place(None))


class SideBySide:
    def __init__(
        self, context: HydraContext, function: TaskFunction, sweep: DictConfig, jobs: int | None, threads: int
    ) -> None:
        if function is not task:
            raise UserError("hydra/launcher=local runs batchlab's own sweeps. For your program, use joblib's.")
        self._context, self._sweep = context, sweep
        self._jobs = None if jobs is None else whole_number("hydra.launcher.jobs", jobs)
        self._threads = whole_number("hydra.launcher.threads", threads)
        self._capacity: Capacity | None = None
        self._idle: list[Worker] = []
        self._running: dict[Worker, _Job] = {}
        import_ahead()

    def launch(self, overrides: Sequence[Sequence[str]], first: int) -> list[JobReturn]:
        jobs = [self._prepared(words, number) for number, words in enumerate(overrides, first)]
        waiting = deque(jobs)
        with progress_bars() as bars:
            while waiting or self._running:
                while waiting and self._start(waiting[0]):
                    waiting.popleft()
                if self._running:
                    self._listen(bars)
        return [job.result for job in jobs]

    def _prepared(self, overrides: Sequence[str], number: int) -> _Job:
        """Hydra names its folder, and sets its variables and its working folder, as for any job."""
        config = self._context.config_loader.load_sweep_config(self._sweep, list(overrides))
        with open_dict(config):
            config.hydra.job.id = config.hydra.job.num = number

        def order(own: DictConfig) -> Order:
            return Order(*asked_of(own), dict(os.environ), sys.path[:])

        context = HydraContext(self._context.config_loader, Callbacks())
        result = run_job(order, config, "hydra.sweep.dir", "hydra.sweep.subdir", context, configure_logging=False)
        return _Job(config, result, result.return_value if result.status == JobStatus.COMPLETED else None)

    def _start(self, job: _Job) -> bool:
        """False if it has to wait."""
        if (order := job.order) is None or _needs_this_process(order):
            if not self._running:
                self._run_here(job)
            return not self._running
        if any(other.order and other.order.folder == order.folder for other in self._running.values()):
            return False
        capacity, taken = self._capacity or self._survey(), [each.place for each in self._running.values()]
        if (place := capacity.place(order.request, taken)) is None:
            return False
        self._context.callbacks.on_job_start(config=job.config, task_function=task)
        worker, job.place = self._worker_for(place), place
        self._running[worker], worker.gpu = job, worker.gpu if place.gpu is None else place.gpu
        environment = order.environment | {"BATCHLAB_JOBS": str(capacity.sharing(place))}  # For `auto_workers`.
        with suppress(OSError):  # It is then found to have ended.
            worker.connection.send((order._replace(environment=environment), place.gpu))
        return True

    def _survey(self) -> Capacity:
        import_quickly("batchlab.report.writing")  # For the end, while the workers' own imports go on.
        self._idle.append(first := Worker(self._threads))
        gpus = first.count_gpus()
        self._capacity = capacity = Capacity(usable_cores(), usable_memory(), gpus, self._threads, self._jobs)
        threads = "1 thread" if self._threads == 1 else f"{self._threads} threads"
        devices = f", on {gpus} GPU{'s' * (gpus > 1)}" if gpus else ""
        print(f"Up to {capacity.most} at a time{devices}, with {threads} each. Each job's output is in its train.log.")
        return capacity

    def _worker_for(self, place: Place) -> Worker:
        """One that has used another GPU would keep some of its memory, so it makes way for a new one."""
        for worker in sorted(self._idle, key=lambda worker: worker.gpu != place.gpu)[:1]:
            self._idle.remove(worker)
            if worker.process.is_alive() and (place.gpu is None or worker.gpu in (None, place.gpu)):
                return worker
            worker.stop()
        (worker := Worker(self._threads)).count_gpus()
        return worker

    def _listen(self, bars: Bars) -> None:
        ready = wait([end for worker in self._running for end in (worker.connection, worker.process.sentinel)])
        for worker, job in list(self._running.items()):
            if worker.connection not in ready and worker.process.sentinel not in ready:
                continue
            message: Any = None
            with suppress(EOFError, OSError):
                message = worker.connection.recv() if worker.connection.poll() else None
            if isinstance(message, str):
                warn_once(message)
            elif message is None or isinstance(message, Outcome):
                del self._running[worker]
                bars.remove(job)
                self._idle += [worker] * (message is not None)
                self._end(job, message or Outcome(error=_loss_of(job, worker.stop())))
            else:
                bars.show(job, f"Run {job.config.hydra.job.num + 1}", message)

    def _run_here(self, job: _Job) -> None:
        self._context.callbacks.on_job_start(config=job.config, task_function=task)
        try:
            order = job.result.return_value  # It raises what was wrong with the config.
            with quietly():
                outcome = Outcome(score_of(order.request, order.folder))
        except Exception as error:
            outcome = Outcome(error=error)
        self._end(job, outcome)

    def _end(self, job: _Job, outcome: Outcome) -> None:
        if self._capacity and job.order and outcome.gpu_share:
            self._capacity.record(job.order.request, outcome.gpu_share)
        job.result.status = JobStatus.COMPLETED if outcome.error is None else JobStatus.FAILED
        job.result.return_value = outcome.error or outcome.score
        if outcome.error is not None:
            tell_of_failure(job.config.hydra, outcome.error)
        self._context.callbacks.on_job_end(config=job.config, job_return=job.result)


def _needs_this_process(order: Order) -> bool:
    """No other can import a class that a script or a notebook defines."""
    modules = {target.partition(".")[0] for target in foreign_targets(order.request.config)} & sys.modules.keys()
    return any(name == "__main__" or getattr(sys.modules[name], "__spec__", None) is None for name in modules)


def _loss_of(job: _Job, code: int) -> UserError:
    """A job that crashes is recorded as failed, and one that is killed is left to be resumed."""
    folder = RunFolder(job.order.folder if job.order else Path())
    if code in STOPPED:
        return MachineFault(
            f"The job in {folder.path} was killed. If memory ran out, lower hydra.launcher.jobs. "
            f"Resume with: {resume_command(Path(job.config.hydra.sweep.dir))}"
        )
    cause = f"Its process crashed, with {signal.strsignal(-code) if code < 0 else f'the exit status {code}'}."
    with suppress(OSError, ValueError):
        folder.metrics = read_json(folder.metrics_file)
        if folder.metrics.get("status") != "finished":
            folder.record(status="failed", error=cause)
    return UserError(f"{folder.path} failed. {cause}")
