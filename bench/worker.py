"""Holds an object in a process of its own, so that its crash or hang costs only its own results."""

import contextlib
import importlib
import multiprocessing
import os
import time
import traceback
from multiprocessing.connection import Connection, wait
from typing import Any


class WorkerError(RuntimeError):
    """A worker raised an exception, died or ran out of time."""


def _serve(connection: Connection, target: str, arguments: tuple[Any, ...]) -> None:
    try:
        module, _, name = target.rpartition(".")
        held = getattr(importlib.import_module(module), name)(*arguments)
        connection.send(None)
        while True:
            connection.send(getattr(held, connection.recv())())
    except EOFError:
        return
    except Exception:
        connection.send(WorkerError(f"{target} failed:\n{traceback.format_exc()[-3000:]}"))


class Worker:
    """Starts `target(*arguments)` at once. The target is a dotted name, so that only the worker imports it."""

    def __init__(self, target: str, *arguments: Any, timeout: float) -> None:
        # Workers are killed, since PyTorch takes seconds to exit. Python frees their semaphores, and needn't say so.
        os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker:UserWarning")
        context = multiprocessing.get_context("spawn")
        self.target, self.timeout, self.started = target, timeout, time.monotonic()
        self.connection, other_end = context.Pipe()
        self.process = context.Process(target=_serve, args=(other_end, target, arguments))
        self.process.start()
        other_end.close()
        self.ready = False
        self.error: WorkerError | None = None

    def _receive(self, since: float) -> Any:
        remaining = max(0.0, since + self.timeout - time.monotonic())
        try:
            if not wait([self.connection], remaining):
                reply = WorkerError(f"{self.target} was stopped after {self.timeout:.0f} s")
            else:
                reply = self.connection.recv()
        except (EOFError, OSError):
            self.process.join(5)
            reply = WorkerError(f"{self.target} died with status {self.process.exitcode}")
        if isinstance(reply, WorkerError):
            self.error = reply
            self.stop()
        return reply

    def settle(self) -> None:
        """Waits until the target has returned or failed. A failure is kept in `error`."""
        if not self.ready:
            self.ready = True
            self._receive(self.started)

    def call(self, method: str) -> Any:
        self.settle()
        if not self.error:
            # A dead worker shows when its reply is read.
            with contextlib.suppress(OSError):
                self.connection.send(method)
            reply = self._receive(time.monotonic())
        if self.error:
            raise self.error
        return reply

    def stop(self) -> None:
        self.process.kill()
        self.process.join(30)
