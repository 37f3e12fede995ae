"""Runs that append to files, on two workers, while every part is killed. KREBS_CHAOS_RUNS and _SEED vary it."""

import os
import random
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor

from tests.journeys.chaos import FAULTS, PATIENCE, RESUMES_WITHIN, Faults, People
from tests.support.stack import SplitStack, wait_for

RUNS = int(os.environ.get("KREBS_CHAOS_RUNS", 14))
SEED = int(os.environ.get("KREBS_CHAOS_SEED", 1))
RUNS_A_ROUND = 70


def test_nothing_is_lost_and_nothing_happens_twice(model_server, tmp_path):
    dice = random.Random(SEED)
    plan = [fault for _ in range(0, RUNS, RUNS_A_ROUND) for fault in dice.sample(FAULTS, len(FAULTS))]
    env = {"ANTHROPIC_API_KEY": "test-key", "ANTHROPIC_BASE_URL": model_server.url}
    with SplitStack(env, workers=2) as stack, ThreadPoolExecutor() as pool:
        people = People(stack)
        # A host folder cannot be rolled back, so there an interrupted call must be reported and never repeated.
        on_the_host = people.add_agent("Host", workspace=str(tmp_path))
        agents = [on_the_host, *(people.add_agent(f"Managed {number}") for number in range(3))]
        faults, pauses = Faults(stack, people, dice, on_the_host), []
        approving = pool.submit(people.keep_approving)
        try:
            for turn, fault in enumerate(plan):
                starting = [
                    pool.submit(start_later, people, dice.choice(agents), f"run-{number}", dice.uniform(0, 3))
                    for number in range(turn, RUNS, len(plan))
                ]
                pauses.append((fault, round(faults.strike(fault, f"victim-{turn}"), 1)))
                [started.result() for started in starting]
            live = "SELECT status, waiting_for, count(*) FROM agents_run WHERE finished_at IS NULL GROUP BY 1, 2"
            wait_for(lambda: approving.done() or not stack.sql(live), PATIENCE + RUNS, lambda: stack.sql(live))
        finally:
            people.done.set()
        approving.result()

        check_runs(stack, people)
        check_approvals(stack, people)
        unknown = check_effects(stack, people, faults, on_the_host)
        rolled_back = check_events(stack, people)
        print(f"{len(people.runs)} runs, {len(rolled_back)} rolled back, {len(unknown)} unknown. Pauses: {pauses}")
        in_the_host_folder = {run for run in faults.cut_short if people.runs[run][0] == on_the_host}
        assert set() < in_the_host_folder <= unknown
        assert set() < set(faults.cut_short) - in_the_host_folder <= rolled_back
        assert max(seconds for _, seconds in pauses) <= RESUMES_WITHIN, pauses


def start_later(people, agent, mark, seconds):
    time.sleep(seconds)
    people.start_run(agent, mark)


def check_runs(stack, people):
    ended = {run: rest for run, *rest in stack.sql("SELECT id::text, status, result, error FROM agents_run")}
    assert ended == {run: ["completed", f"Finished {mark}.", ""] for run, (_, mark) in people.runs.items()}


def check_approvals(stack, people):
    """One request a run: an approval that was given still holds when its call is run again."""
    requests = stack.sql("SELECT id::text, run_id::text, status FROM agents_confirmation")
    assert {(request, status) for request, _, status in requests} == {(each, "approved") for each in people.approved}
    assert sorted(run for _, run, _ in requests) == sorted(people.runs)


def check_effects(stack, people, faults, on_the_host):
    """Returns the runs in which a call ended with an unknown outcome."""
    logs = {agent: faults.log_of(agent) for agent, _ in people.runs.values()}
    lines = Counter(line for log in logs.values() for line in log.read_text().splitlines())
    calls = stack.sql("SELECT task_id::text, tool_id, status, output ->> 'text' FROM agent_executions")
    assert len(calls) == 3 * len(people.runs)
    assert [line for line, times in lines.items() if times > 1] == []
    for run, tool, status, text in calls:
        agent, mark = people.runs[run]
        if status != "completed":
            assert (agent, "outcome unknown" in text) == (on_the_host, True), text
        elif tool == "file.write":
            assert logs[agent].with_name(f"{mark}.txt").read_text() == mark
        else:
            step = f"{mark}-{'a' if tool == 'code.shell' else 'b'}"
            assert (lines[f"{step}-begun"], lines[f"{step}-ended"]) == (1, 1), step
    return {run for run, _, status, _ in calls if status != "completed"}


def check_events(stack, people):
    """Returns the runs in which a call was rolled back."""
    events = defaultdict(list)
    for run, *event in stack.sql("SELECT run_id::text, seq, type, data FROM agents_event ORDER BY seq"):
        events[run].append(event)
    for run, last_seq in stack.sql("SELECT id::text, last_seq FROM agents_run"):
        assert [seq for seq, _, _ in events[run]] == list(range(1, last_seq + 1))
        seen = Counter(kind for _, kind, _ in events[run])
        once = ("confirmation_requested", "confirmation_settled")
        assert [seen[kind] for kind in ("tool_start", "tool_end", *once)] == [3, 3, 1, 1]
        assert [data["status"] for _, kind, data in events[run] if kind == "status"][-1] == "completed"
    return {run for run in people.runs for _, kind, data in events[run] if kind == "tool_retry" and data["rolled_back"]}
