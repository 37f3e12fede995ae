"""What past calls say about a policy: how a change would have judged them, and which rules would spare questions."""

from agents.replay.comparison import Replay, replay_baseline, replay_policy
from agents.replay.suggestions import Suggestion, suggestions_for

__all__ = ["Replay", "Suggestion", "replay_baseline", "replay_policy", "suggestions_for"]
