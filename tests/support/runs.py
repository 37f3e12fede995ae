"""Reading how a run stands."""

from agents.actions import confirmations
from tests.support.stack import wait_for


def reaches(run, *statuses, seconds=60):
    """Wait until the run has one of the statuses, and return it fresh."""

    def there():
        run.refresh_from_db()
        assert run.status in statuses or not run.finished, f"The run is {run.status}. {run.error}"
        return run.status in statuses

    wait_for(there, seconds, lambda: f"The run is {run.status} ({run.waiting_for}).")
    return run


def pending(run):
    return list(run.confirmations.filter(status="pending").order_by("execution_id"))


def approve(user, request, **options):
    return confirmations.approve(user, request, request.digest, **options)


def deny(user, request, reason=""):
    return confirmations.deny(user, request, request.digest, reason=reason)


def calls(run):
    return list(run.executions.order_by("id"))


def results_read(model_server):
    """The tool results in the model's last request, in order."""
    blocks = [block for message in model_server.last_request["messages"] for block in message["content"]]
    contents = [block["content"] for block in blocks if block["type"] == "tool_result"]
    return [content if isinstance(content, str) else content[0]["text"] for content in contents]
