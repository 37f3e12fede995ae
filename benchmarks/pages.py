"""Pages with 1,000 and with 1,000,000 executions, and the page of a run of 20 and of 2,000 steps.

Both runs go through the real loop. The executions are copies of a short run's, with their runs, sessions and requests,
spread over 90 days. Times are the server's, from the request to the last byte.
"""

import os
import statistics
import time

import click
from django.db import connection
from django.test.utils import CaptureQueriesContext

from benchmarks.scratch_database import scratch_database
from tests.support.scripted_model import ScriptedModel, call, script

FEW_EXECUTIONS, FEW_STEPS = 1000, 20
TARGET_RATIO = 2
LISTS = ["/", "/inbox/", "/inbox/?history=1", "/runs/", "/runs/?status=failed", "/runs/?kind=scheduled", "/agents/"]
LISTS += ["/activity/", "/activity/?verdict=deny", "/activity/?path=3.txt", "/activity/?path=absent"]
LISTS += ["/admin/agents/execution/", "/sessions/", "/api/v1/executions/", "/api/v1/runs/"]
# Read apart from the overview, since they add up every row of their period.
CHARTS = ["/trends/", "/trends/?days=14"]


def performed(admin, agent, *turns):
    from agents.actions.runs import start_run
    from agents.runtime.worker import Worker

    run, worker = start_run(admin, agent, script(*turns)), Worker()
    worker.start()
    worker.work()
    worker.stop()
    run.refresh_from_db()
    assert run.status in ("completed", "waiting"), run.error
    return run


def reading(steps: int) -> dict:
    return {"text": "Next, **page {n}**.", "tools": [call("file.read", path="{n}.txt")], "repeat": steps}


def copy_rows(rows, numbers: range, **changes: str) -> None:
    """Each row once for each number `n`, with the columns that SQL expressions give."""
    meta = rows.model._meta
    columns = [f.column for f in meta.concrete_fields if not f.generated and (f.column != "id" or "id" in changes)]
    values = ", ".join(changes.get(column, f'"{column}"') for column in columns)
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO {meta.db_table} ({', '.join(map(connection.ops.quote_name, columns))}) SELECT {values}"
            f" FROM generate_series(%s::int, %s::int) n, {meta.db_table} WHERE id = ANY(%s)",
            [numbers.start, numbers.stop - 1, list(rows.values_list("id", flat=True))],
        )


def grow(run, asked, executions: int) -> None:
    from agents.models import Confirmation, Execution, Run, Session

    numbers = range(Run.objects.count(), Run.objects.count() + (executions - Execution.objects.count()) // FEW_STEPS)
    run_id, session_id = "md5('run' || n)::uuid", "md5('session' || n)::uuid"
    moment = "now() - mod(n * 0.618034, 1) * interval '90 days'"
    status = "CASE mod(n, 20) WHEN 0 THEN 'failed' ELSE status END"
    copy_rows(Session.objects.filter(id=run.session_id), numbers, id=session_id, key="key || n", created_at=moment)
    copy_rows(
        Run.objects.filter(id=run.id), numbers, id=run_id, session_id=session_id, created_at=moment, status=status
    )
    copy_rows(run.executions.all(), numbers, execution_id="gen_random_uuid()", task_id=run_id, created_at=moment)
    copy_rows(
        Confirmation.objects.filter(id=asked.id),
        numbers,
        id="gen_random_uuid()",
        run_id=run_id,
        status="'approved'",
        created_at=moment,
    )
    with connection.cursor() as cursor:
        cursor.execute("VACUUM ANALYZE")


def measure(client, url: str, repeats: int) -> tuple[float, int]:
    """Median milliseconds, and queries."""
    client.get(url)
    with CaptureQueriesContext(connection) as queries:
        assert client.get(url).status_code == 200, url
    count, times = len(queries), []
    for _ in range(repeats):
        start = time.perf_counter()
        client.get(url)
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times), count


def report(name: str, small: tuple[float, int], large: tuple[float, int]) -> None:
    times = f"{small[0]:7.1f} ms {large[0]:7.1f} ms   ratio {large[0] / small[0]:5.2f}"
    print(f"{name:<26} {times}   queries {small[1]} and {large[1]}")


@click.command(help=__doc__)
@click.option("--executions", default=1_000_000)
@click.option("--steps", default=2000)
@click.option("--repeats", default=30)
def main(executions: int, steps: int, repeats: int) -> None:
    model = ScriptedModel(keep_bodies=False).start()
    os.environ.update(ANTHROPIC_API_KEY="unused", ANTHROPIC_BASE_URL=model.url, KREBS_EMBEDDER="none")
    with scratch_database():
        from django.test import Client

        from agents.actions.agents import update_agent
        from agents.actions.setup import prepare_site

        admin, client = prepare_site(), Client(HTTP_HOST="localhost")
        client.force_login(admin)
        agent = update_agent(admin, admin.agents.get(), behavior={"max_steps": steps + 1})
        for number in range(steps):
            (agent.workspace.root / f"{number}.txt").write_text(f"Page {number}\n" * 10)
        short = performed(admin, agent, reading(FEW_STEPS))
        asked = performed(admin, agent, call("code.shell", command="true")).confirmations.get()
        urls = {url: url for url in LISTS} | {"an agent": agent.get_absolute_url()} | {url: url for url in CHARTS}

        grow(short, asked, FEW_EXECUTIONS)
        few = {name: measure(client, url, repeats) for name, url in urls.items()}
        long = performed(admin, agent, reading(steps))
        grow(short, asked, executions)
        print(f"{FEW_EXECUTIONS:,} against {executions:,} executions (target ratio {TARGET_RATIO}, charts aside)")
        for name, url in urls.items():
            report(name, few[name], measure(client, url, repeats))
        print(f"\n{FEW_STEPS} against {steps:,} steps")
        report("a run", *(measure(client, run.get_absolute_url(), repeats) for run in (short, long)))
    model.stop()


if __name__ == "__main__":
    main()
