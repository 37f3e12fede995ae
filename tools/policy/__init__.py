"""The policy: pure functions of plain values."""

from tools.policy.editing import loosens, pattern_problem, suggest_rules
from tools.policy.verdicts import judge, may_use

__all__ = ["judge", "loosens", "may_use", "pattern_problem", "suggest_rules"]
