"""Narrow rules for what people keep approving."""

import hashlib
import json
from collections import Counter
from dataclasses import asdict, dataclass, replace

from agents.access import Actor, require_role
from agents.models import Agent, Execution, Role
from agents.profile import Profile
from agents.replay.past import Rules, judged_lately, recorded_call
from tools.policy import judge, suggest_rules
from tools.policy.rules import Call, Outcome, Policy, Remembered

FEWEST_APPROVALS = 3
MOST_SUGGESTIONS = 10


@dataclass(frozen=True)
class Suggestion:
    rules: list[dict[str, str]]
    # The questions that these rules would have spared.
    approvals: int

    @property
    def id(self) -> str:
        return hashlib.sha256(json.dumps(self.rules).encode()).hexdigest()[:32]


def suggestions_for(actor: Actor, agent: Agent) -> list[Suggestion]:
    """The most approved first. No rule is suggested that would let a call through which someone denied."""
    require_role(actor, Role.VIEWER, agent)
    profile = Profile.load(agent.id)
    present = Rules(profile.policy, profile.root)
    approved: Counter[tuple[Remembered, ...]] = Counter()
    denied: list[tuple[Policy, Call]] = []
    for execution in judged_lately(Execution.objects.filter(agent=agent, verdict="ask")).iterator(200):
        if recorded := recorded_call(execution, profile.root):
            tool, call = recorded
            if execution.denied_by:
                denied.append((present.of(tool), call))
            elif execution.approved_by and (rules := suggest_rules(present.of(tool), call)):
                approved[rules] += 1
    return [
        Suggestion(list(map(asdict, rules)), count)
        for rules, count in approved.most_common(MOST_SUGGESTIONS)
        if count >= FEWEST_APPROVALS and not any(lets_through(rules, policy, call) for policy, call in denied)
    ]


def lets_through(rules: tuple[Remembered, ...], policy: Policy, call: Call) -> bool:
    wider = replace(policy, remembered=policy.remembered + rules)
    return judge(wider, call).outcome == Outcome.ALLOW and judge(policy, call).outcome != Outcome.ALLOW
