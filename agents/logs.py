"""Puts the id of the run being worked on into log records."""

import logging
from contextvars import ContextVar

current_run: ContextVar[str] = ContextVar("current_run", default="")


class AddRunId(logging.Filter):
    def filter(self, record: logging.LogRecord) -> bool:
        record.run_id = current_run.get()
        return True
