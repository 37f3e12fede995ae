"""The two sides of the chaos test: people who keep working through the API, and what is done to the processes."""

import signal
import threading
import time
from pathlib import Path

import httpx2
import psycopg
import redis

from tests.support.scripted_model import call, script
from tests.support.stack import wait_for

RESUMES_WITHIN = 15
PATIENCE = 120


def appending(mark, seconds):
    """Three calls that write; the first needs approval. Each is two effects, with time to die between them."""
    shell = f"echo {mark}-a-begun >> log.txt; sleep {seconds}; echo {mark}-a-ended >> log.txt"
    python = f"for half in ('begun', 'ended'): print('{mark}-b-' + half, file=open('log.txt', 'a'), flush=True)"
    return script(
        call("code.shell", command=shell),
        {
            "delay": 0.2,
            "tools": [call("code.python", code=python), call("file.write", path=f"{mark}.txt", content=mark)],
        },
        f"Finished {mark}.",
    )


class People:
    """They repeat a request until it is answered, as any client of a site that restarts must."""

    def __init__(self, stack):
        self.api = stack.api
        self.runs = {}  # id -> (agent, mark)
        self.approved = set()
        self.done = threading.Event()

    def send(self, method, path, body=None, **options):
        def answered():
            try:
                response = self.api.request(method, path, json=body, **options)
            except httpx2.TransportError:
                return None
            return response if response.status_code < 500 and response.status_code != 429 else None

        return wait_for(answered, PATIENCE, lambda: f"{method} {path} was never answered.")

    def create(self, path, body, **options):
        response = self.send("POST", path, body, **options)
        assert response.is_success, response.text
        return response.json()["id"]

    def add_agent(self, name, **more):
        return self.create("agents/", {"name": name, "model": "anthropic/claude-sonnet-5-5", **more})

    def start_run(self, agent, mark, seconds=0.1):
        body = {"agent": agent, "task": appending(mark, seconds)}
        run = self.create("runs/", body, headers={"Idempotency-Key": mark})
        self.runs[run] = agent, mark
        return run

    def keep_approving(self):
        while not self.done.wait(0.3):
            for request in self.send("GET", "confirmations/?status=pending").json()["results"]:
                answer = self.send("POST", f"confirmations/{request['id']}/approve/", {"digest": request["digest"]})
                # 409 follows an approval whose answer was lost.
                assert answer.status_code in (200, 409), answer.text
                self.approved.add(request["id"])


class Faults:
    """Each method strikes while a command has done half its work, and returns how long work then stood still."""

    def __init__(self, stack, people, random, on_the_host):
        self.stack, self.people, self.random, self.on_the_host = stack, people, random, on_the_host
        self.agent = people.add_agent("Victim")
        self.cut_short = []

    def one(self, query, *parameters):
        try:
            return self.stack.sql(query, parameters)[0][0]
        except psycopg.OperationalError:
            return None

    def report(self):
        """For a wait that ran out."""
        runs = "SELECT status, waiting_for, holder, runnable_at, lease_until FROM agents_run WHERE finished_at IS NULL"
        queries = "SELECT state, wait_event, xact_start, left(query, 80) FROM pg_stat_activity WHERE state <> 'idle'"
        return "\n".join([self.stack.logs(), *map(str, self.stack.sql(runs) + self.stack.sql(queries))])

    def log_of(self, agent):
        query = "SELECT w.id, host_path FROM tools_workspace w JOIN agents_agent a ON workspace_id = w.id AND a.id = %s"
        [(workspace, host_path)] = self.stack.sql(query, [agent])
        return Path(host_path or self.stack.home / "workspaces" / str(workspace)) / "log.txt"

    def strike(self, fault, mark):
        # Both workers and the scheduler. One that starts while a server is down exits, and no service manager is here.
        alive = "SELECT count(*) = 3 FROM agents_process WHERE split_part(name, ':', 2) = ANY(%s)"
        wait_for(lambda: self.one(alive, [str(pid) for pid in self.stack.pids().values()]), PATIENCE)
        agent = self.on_the_host if fault == "kill_worker_in_a_host_folder" else self.agent
        self.run, log = self.people.start_run(agent, mark, seconds=1.5), self.log_of(agent)
        wait_for(lambda: log.exists() and f"{mark}-a-begun" in log.read_text(), PATIENCE, self.report)
        time.sleep(self.random.uniform(0, 0.3))
        return getattr(self, fault)()

    def holder(self):
        """The worker that has the run: its name in the stack, and its id."""
        query = "SELECT p.name, p.id FROM agents_process p JOIN agents_run r ON r.holder = p.id WHERE r.id = %s"
        [(host_and_pid, worker)] = self.stack.sql(query, [self.run])
        return next(name for name, pid in self.stack.pids().items() if host_and_pid.endswith(f":{pid}")), worker

    def command_is(self, status):
        query = "SELECT status = %s FROM agent_executions WHERE task_id = %s AND tool_id = 'code.shell'"
        return self.one(query, status, self.run)

    def lose_worker(self, number):
        """Until the other worker has every run that this one held."""
        name, worker = self.holder()
        self.stack.kill(name, number)
        struck = time.monotonic()
        if number == signal.SIGKILL:
            self.stack.start_part(name)
        if self.command_is("running"):
            self.cut_short.append(self.run)
        left = "SELECT count(*) = 0 FROM agents_run WHERE holder = %s OR status = 'hanging'"
        wait_for(lambda: self.one(left, worker), PATIENCE, self.report)
        return name, time.monotonic() - struck

    def kill_worker(self):
        return self.lose_worker(signal.SIGKILL)[1]

    kill_worker_in_a_host_folder = kill_worker

    def stop_worker(self):
        """SIGTERM lets the command finish, and leaves no run for the watchdog to find."""
        name, worker = self.holder()
        assert self.stack.stop_part(name) == 0
        assert self.command_is("completed")
        assert self.one("SELECT count(*) FROM agents_run WHERE holder = %s", worker) == 0
        self.stack.start_part(name)
        return self.until_the_run_moves()

    def freeze_worker(self):
        """It wakes up believing that it still holds its runs, while its successor is at work on them."""
        name, seconds = self.lose_worker(signal.SIGSTOP)
        time.sleep(self.random.uniform(0, 1))
        self.stack.kill(name, signal.SIGCONT)
        return seconds

    def restart(self, name):
        self.stack.kill(name)
        time.sleep(self.random.uniform(0, 1.5))
        self.stack.start_part(name)

    def until_the_run_moves(self):
        back = time.monotonic()
        seq = wait_for(lambda: self.one("SELECT last_seq FROM agents_run WHERE id = %s", self.run), PATIENCE)
        moved = (
            "SELECT finished_at IS NOT NULL OR (last_seq > %s AND status <> 'hanging') FROM agents_run WHERE id = %s"
        )
        wait_for(lambda: self.one(moved, seq, self.run), PATIENCE, self.report)
        return time.monotonic() - back

    def until_new_work_begins(self):
        """The run under way needs no broker, so it is a new one that shows whether wake-ups get through."""
        back = time.monotonic()
        run = self.people.start_run(self.agent, f"after-{len(self.people.runs)}")
        wait_for(lambda: self.one("SELECT started_at FROM agents_run WHERE id = %s", run), PATIENCE, self.report)
        return time.monotonic() - back

    def kill_web(self):
        self.restart("web")
        return self.until_the_run_moves()

    def kill_scheduler(self):
        self.restart("scheduler")
        return self.until_the_run_moves()

    def kill_postgres(self):
        self.restart("postgres")
        return max(self.until_the_run_moves(), self.until_new_work_begins())

    def kill_valkey(self):
        self.restart("valkey")
        return self.until_new_work_begins()

    def empty_valkey(self):
        with redis.Redis.from_url(self.stack.env["REDIS_URL"]) as client:
            client.flushall()
        return self.until_new_work_begins()


FAULTS = (
    *("kill_worker", "kill_worker_in_a_host_folder", "freeze_worker", "stop_worker"),
    *("kill_web", "kill_scheduler", "kill_postgres", "kill_valkey", "empty_valkey"),
)
