"""The launcher's side: Hydra prepares each job here, and a worker runs it."""

import os
import signal
import sys
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from hydra._internal.callbacks import Callbacks
from hydra.core.utils import JobReturn, JobStatus, run_job
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, open_dict

from batchlab.config.trust import foreign_targets
from batchlab.errors import UserError, whole_number
from batchlab.runs.folder import CorruptFileError
from batchlab.runs.record import RunRecord
from batchlab.sweeps.local.capacity import Capacity, Slot
from batchlab.sweeps.local.serving import Order, Outcome, count_gpus, run_order
from batchlab.sweeps.local.workers import Worker, start_fork_server, stop_workers
from batchlab.sweeps.sweep import Sweep
from batchlab.sweeps.task import print_failure, read_current_job
from batchlab.system.faults import MachineFault, resume_command
from batchlab.system.limits import usable_cores, usable_memory
from batchlab.system.machine import import_quickly
from batchlab.system.progress import REFRESHES_PER_SECOND, Bars, progress_bars

KILLED = (0, -signal.SIGTERM, -signal.SIGINT, -9)
"""The exit codes of a worker that was ended from outside."""


@dataclass(eq=False)
class _Job:
    """A composed job. It has no `order` if its config is unusable, and `result` then holds the error."""

    config: DictConfig
    result: JobReturn
    order: Order | None


class _Running(NamedTuple):
    job: _Job
    is_spare: bool
    order: Order
    worker: Worker
    slot: Slot


class SideBySide:
    """A scheduler that gives each job a worker as soon as the cores, the memory and the GPUs have room for it.

    Attributes:
        spare: The overrides of jobs that may be launched later, by folder. They fill the room that launched jobs leave.
            Their results only go to their folders, and one that is no longer here gives way.
    """

    def __init__(self, context: HydraContext, sweep: TaskFunction, jobs: int | None, threads: int) -> None:
        if not isinstance(sweep, Sweep):
            raise UserError("hydra/launcher=local runs batchlab's own sweeps. For your program, use joblib's.")
        self._context, self._sweep = context, sweep
        self._jobs = None if jobs is None else whole_number("hydra.launcher.jobs", jobs)
        self._threads = whole_number("hydra.launcher.threads", threads)
        self._capacity: Capacity | None = None
        self._workers: list[Worker] = []
        self._running: dict[Future[Outcome], _Running] = {}
        self._is_closed = False
        self.spare: dict[Path, Sequence[str]] = {}
        sweep.side_by_side = self
        sweep.silence_jobs()
        sweep.cleanup.callback(stop_workers, self._workers)
        start_fork_server()

    @property
    def slots(self) -> int:
        """The number of jobs at a time, as far as it is known. Those on a GPU count as having it to themselves."""
        capacity = self._capacity
        return 1 if capacity is None else capacity.count_sharers(Slot(0 if capacity.gpus else None))

    def close(self) -> None:
        """Let any spare job save, and end the workers. Later jobs run in this process, with all cores."""
        stop_workers(self._workers)
        self._workers.clear()
        self._running.clear()
        self._is_closed = True

    def launch(self, overrides: Sequence[Sequence[str]], first: int) -> list[JobReturn]:
        jobs = [self._prepare(words, number) for number, words in enumerate(overrides, first)]
        waiting, wanted = list(jobs), {*self.spare, *(job.order.folder for job in jobs if job.order)}
        spare = dict(self.spare)
        with progress_bars() as bars:
            while waiting or not all(each.is_spare for each in self._running.values()):
                if self._start_waiting(waiting):
                    self._start_spare(spare, jobs, waiting)
                elif self._stop_a_spare_job(wanted):
                    continue
                self._collect(bars)
        return [job.result for job in jobs]

    def _start_waiting(self, waiting: list[_Job]) -> bool:
        """Start jobs in their order, but for those whose folder is in use. Return False if one finds no room."""
        for job in list(waiting):
            if job.order is None or job.order.folder not in self._folders_in_use:
                if not self._try_to_start(job):
                    return False
                waiting.remove(job)
        return True

    def _start_spare(self, spare: dict[Path, Sequence[str]], jobs: Sequence[_Job], waiting: Sequence[_Job]) -> None:
        """Start spare jobs while there is room. One may take a launched job further, unless that failed."""
        failed = [job for job in jobs if job.result.status == JobStatus.FAILED]
        barred = self._folders_in_use | {job.order.folder for job in (*waiting, *failed) if job.order}
        for folder in [folder for folder in spare if folder not in barred]:
            if 0 < len(self._running) < self.slots:
                job = self._prepare(spare.pop(folder), 0)
                if job.order is not None and not _needs_this_process(job.order):
                    self._start_in_worker(job, job.order, is_spare=True)

    def _stop_a_spare_job(self, wanted: set[Path]) -> bool:
        for future, running in self._running.items():
            if running.is_spare and running.order.folder not in wanted:
                self._retire(self._running.pop(future).worker)
                return True
        return False

    @property
    def _folders_in_use(self) -> set[Path]:
        return {running.order.folder for running in self._running.values()}

    def _prepare(self, overrides: Sequence[str], number: int) -> _Job:
        """Have Hydra name the job's folder and set its variables and its working folder, as for any job."""
        config = self._context.config_loader.load_sweep_config(self._sweep.config, list(overrides))
        with open_dict(config):
            config.hydra.job.id = config.hydra.job.num = number

        def make_order(own: DictConfig) -> Order:
            return Order(*read_current_job(own), dict(os.environ, OMP_NUM_THREADS=str(self._threads)), sys.path[:])

        context = HydraContext(self._context.config_loader, Callbacks())
        result = run_job(make_order, config, "hydra.sweep.dir", "hydra.sweep.subdir", context, configure_logging=False)
        return _Job(config, result, result.return_value if result.status == JobStatus.COMPLETED else None)

    def _try_to_start(self, job: _Job) -> bool:
        """Start the job, or return False if it has to wait."""
        if (order := job.order) is None or self._is_closed or _needs_this_process(order):
            if not self._running:
                self._run_here(job)
            return not self._running
        return self._start_in_worker(job, order, is_spare=False)

    def _start_in_worker(self, job: _Job, order: Order, is_spare: bool) -> bool:
        capacity = self._capacity or self._measure_capacity()
        if (slot := capacity.find_slot(order.request, [other.slot for other in self._running.values()])) is None:
            return False
        if not is_spare:
            self._context.callbacks.on_job_start(config=job.config, task_function=self._sweep)
        order.environment["BATCHLAB_JOBS"] = str(capacity.count_sharers(slot))  # For `loader.workers=auto`.
        worker = self._find_worker(slot.gpu)
        worker.gpu = worker.gpu if slot.gpu is None else slot.gpu
        future = worker.executor.submit(run_order, order, slot.gpu)
        self._running[future] = _Running(job, is_spare, order, worker, slot)
        return True

    def _measure_capacity(self) -> Capacity:
        import_quickly("batchlab.report.writing")  # For the end, while the workers' own imports go on.
        gpus = self._find_worker(None).executor.submit(count_gpus).result()
        self._capacity = capacity = Capacity(usable_cores(), usable_memory(), gpus, self._threads, self._jobs)
        threads = "1 thread" if self._threads == 1 else f"{self._threads} threads"
        devices = f", on {gpus} GPU{'s' * (gpus > 1)}" if gpus else ""
        print(f"Up to {capacity.most} at a time{devices}, with {threads} each. Each job's output is in its train.log.")
        return capacity

    def _find_worker(self, gpu: int | None) -> Worker:
        """Return an idle worker or a new one. One that has used another GPU holds memory there, so it is replaced."""
        busy = [running.worker for running in self._running.values()]
        if idle := [worker for worker in self._workers if worker not in busy]:
            worker = min(idle, key=lambda worker: worker.gpu != gpu)
            if (gpu is None or worker.gpu in (None, gpu)) and worker.accepts_jobs():
                return worker
            self._retire(worker)
        self._workers.append(Worker(self._threads, self._sweep.runner.force))
        return self._workers[-1]

    def _retire(self, worker: Worker) -> None:
        stop_workers([worker])
        self._workers.remove(worker)

    def _collect(self, bars: Bars) -> None:
        """Wait briefly for a job to end, and show what the workers have sent."""
        ended, _ = wait(self._running, 1 / REFRESHES_PER_SECOND, FIRST_COMPLETED)
        for future, (job, is_spare, order, worker, slot) in list(self._running.items()):
            for message in worker.read_messages():
                if isinstance(message, str):
                    self._sweep.warn_once(message)
                elif not is_spare:
                    bars.show(job, f"Run {job.config.hydra.job.num + 1}", message)
            if future not in ended:
                continue
            del self._running[future]
            bars.remove(job)
            if (error := future.exception()) is None:
                outcome = future.result()
                if outcome.error is not None and slot.gpu is not None:
                    self._retire(worker)  # After a fatal CUDA error, a process can't use its GPU again.
            else:
                self._retire(worker)
                code = error.code if isinstance(error, SystemExit) else worker.process.exitcode
                outcome = Outcome(error=_record_loss(order.folder, Path(job.config.hydra.sweep.dir), code or 0))
            if not is_spare:
                self._end(job, outcome)

    def _run_here(self, job: _Job) -> None:
        self._context.callbacks.on_job_start(config=job.config, task_function=self._sweep)
        try:
            order = job.result.return_value  # Raises the error of an unusable config.
            outcome = Outcome(self._sweep.runner.run(order.request, order.folder))
        except Exception as error:
            outcome = Outcome(error=error)
        self._end(job, outcome)

    def _end(self, job: _Job, outcome: Outcome) -> None:
        if self._capacity and job.order and outcome.gpu_share:
            self._capacity.record(job.order.request, outcome.gpu_share)
        job.result.status = JobStatus.COMPLETED if outcome.error is None else JobStatus.FAILED
        job.result.return_value = outcome.error or outcome.score
        if outcome.error is not None:
            print_failure(job.config.hydra, outcome.error)
        self._context.callbacks.on_job_end(config=job.config, job_return=job.result)


def _needs_this_process(order: Order) -> bool:
    """Return True if the job names a class of a script or a notebook, which no other process can import."""
    modules = {target.partition(".")[0] for target in foreign_targets(order.request.config)} & sys.modules.keys()
    return any(name == "__main__" or getattr(sys.modules[name], "__spec__", None) is None for name in modules)


def _record_loss(folder: Path, sweep_folder: Path, code: int | str) -> UserError:
    """Return the error of a job that lost its process. A crash is recorded as a failure. A kill can be resumed."""
    if code in KILLED:
        return MachineFault(
            f"The job in {folder} was killed. If memory ran out, lower hydra.launcher.jobs. "
            f"Resume with: {resume_command(sweep_folder)}"
        )
    reason = signal.strsignal(-code) if isinstance(code, int) and code < 0 else f"the exit status {code}"
    cause, record = f"Its process crashed, with {reason}.", RunRecord(folder)
    with suppress(OSError, CorruptFileError):
        if not record.metrics.is_finished:
            record.update(status="failed", error=cause)
    return UserError(f"{folder} failed. {cause}")
