"""Past calls judged twice, by the policy as it is and as it would be. Nothing runs and nothing is saved."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from itertools import chain
from uuid import UUID

from agents.access import Actor, require_auditor, require_role
from agents.models import Agent, Baseline, Execution, Role
from agents.policies import Document, baseline_document, build_policy, policy_document
from agents.policy_drafts import draft, draft_baseline
from agents.replay.past import DAYS, MOST_CALLS, Rules, judged_lately, recorded_call
from tools.policy import judge, network
from tools.policy.paths import can_write
from tools.policy.rules import Call, ConfirmRule, Outcome, Policy

MOST_EXAMPLES = 20
LONGEST_SUBJECT = 200
GROUPS = ("spared", "newly_allowed", "newly_asked", "newly_denied", "unknown")
PATH_RULES = ("allowed_paths", "forbidden_paths", "read_only_paths")


@dataclass
class Example:
    """The newest of `count` calls that are alike."""

    execution: Execution
    agent: Agent
    subject: str
    # The rule that would decide, or why that cannot be known.
    reason: str
    count: int = 0


@dataclass
class Group:
    count: int = 0
    alike: dict[tuple[object, ...], Example] = field(default_factory=dict)

    def add(self, example: Example) -> None:
        same = (example.agent.id, example.execution.tool_id, example.subject, example.reason)
        self.alike.setdefault(same, example).count += 1
        self.count += 1

    @property
    def examples(self) -> list[Example]:
        return sorted(self.alike.values(), key=lambda example: -example.count)[:MOST_EXAMPLES]


@dataclass
class Replay:
    days: int = DAYS
    calls: int = 0
    # Set when there were too many calls: the time of the oldest that was replayed.
    cut_at: datetime | None = None
    # Calls that a person denied, and that would now run unasked.
    denied_by_people: int = 0
    groups: dict[str, Group] = field(default_factory=lambda: {name: Group() for name in GROUPS})

    @property
    def unchanged(self) -> int:
        return self.calls - sum(group.count for group in self.groups.values())


def replay_policy(actor: Actor, agent: Agent, changes: Document) -> Replay:
    """`changes` is what `change_policy` takes."""
    require_role(actor, Role.VIEWER, agent)
    old, baseline = policy_document(agent), baseline_document(Baseline.current())
    policies = build_policy(old, baseline), build_policy(draft(old, changes), baseline)
    return compare(judged_lately(Execution.objects.filter(agent=agent)).iterator(200), lambda _: policies)


def replay_baseline(actor: Actor, changes: Document, also: Execution | None = None) -> Replay:
    """`also` is replayed however old it is: the call from which the change was drafted."""
    require_auditor(actor, "replay every agent's calls")
    old = baseline_document(Baseline.current())
    new = draft_baseline(old, changes)

    def policies(agent: Agent) -> tuple[Policy, Policy]:
        own = policy_document(agent)
        return build_policy(own, old), build_policy(own, new)

    first = [also] if also and also.verdict else []
    others = judged_lately(Execution.objects.exclude(id__in=[each.id for each in first]))
    return compare(chain(first, others.iterator(200)), policies)


def compare(executions: Iterable[Execution], policies: Callable[[Agent], tuple[Policy, Policy]]) -> Replay:
    @cache
    def rules_of(agent_id: UUID) -> tuple[Agent, Rules, Rules]:
        agent = Agent.objects.select_related("permissions", "workspace").get(id=agent_id)
        old, new = policies(agent)
        return agent, Rules(old, agent.workspace.root), Rules(new, agent.workspace.root)

    replay = Replay()
    for execution in executions:
        replay.calls += 1
        if replay.calls >= MOST_CALLS:
            replay.cut_at = execution.created_at
        agent, old, new = rules_of(execution.agent_id)
        recorded = recorded_call(execution, old.root)
        if recorded is None:
            replay.groups["unknown"].add(Example(execution, agent, "", "Its tool or its arguments are gone."))
            continue
        tool, call = recorded
        if found := difference(execution, call, old.of(tool), new.of(tool), tool.sandboxed):
            group, reason = found
            replay.denied_by_people += group == "spared" and bool(execution.denied_by)
            subject = call.command or " ".join((*call.reads, *call.writes, *call.urls)) or execution.input.get("code")
            execution.input = {}  # It can be large, and examples are kept.
            replay.groups[group].add(Example(execution, agent, str(subject or "")[:LONGEST_SUBJECT], reason))
    return replay


def difference(execution: Execution, call: Call, old: Policy, new: Policy, sandboxed: bool) -> tuple[str, str] | None:
    """The group that a call falls in, and why. None when the change makes no difference to it."""
    was, verdict = judge(old, call), judge(new, call)
    rule = verdict.reasons[0].rule
    if verdict.outcome == Outcome.DENY:
        return None if was.outcome == Outcome.DENY else ("newly_denied", rule)
    if was.outcome == Outcome.DENY:
        return "newly_allowed", rule if verdict.outcome == Outcome.ALLOW else f"after a question ({rule})"
    if sandboxed and (refusal := sandbox_refusal(execution, old, new)):
        return "newly_denied", refusal
    if verdict.outcome != was.outcome:
        return "spared" if verdict.outcome == Outcome.ALLOW else "newly_asked", rule
    if verdict.approvals > was.approvals:
        return "newly_asked", rule
    doubt = what_is_not_known(execution, call, old, new, sandboxed)
    return ("unknown", doubt) if doubt else None


def sandbox_refusal(execution: Execution, old: Policy, new: Policy) -> str:
    """What a command really changed and reached is on record, even where its text does not show it."""
    for path in execution.changed_paths or ():
        if can_write(old, path) and not can_write(new, path):
            return f"the sandbox would protect {path}"
    for host in execution.hosts or ():
        if can_reach(old, host) and not can_reach(new, host):
            return f"the sandbox would refuse {host}"
    return ""


def can_reach(policy: Policy, host: str) -> bool:
    return any(network.check_host(policy, host, port) is None for port in network.DEFAULT_PORTS.values())


def what_is_not_known(execution: Execution, call: Call, old: Policy, new: Policy, sandboxed: bool) -> str:
    def changed(*names: str) -> bool:
        return any(getattr(old, name) != getattr(new, name) for name in names)

    def threshold(policy: Policy) -> float | None:
        return policy.resource_threshold if ConfirmRule.RESOURCE_USAGE in policy.confirm_rules else None

    if sandboxed and execution.started_at:
        if changed(*PATH_RULES):
            return "The paths that it touched inside the sandbox are not all on record."
        if changed("forbidden_commands") and call.command is None:
            return "Command rules do not see the programs that an interpreter starts."
    if threshold(old) != threshold(new):
        return "How much of its limits the run had used by then is not on record."
    return ""
