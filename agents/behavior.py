"""An agent's switches, time-outs and limits, stored in `Agent.behavior`."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from agents.providers.base import Fault

DAY = 24 * 3600
PASSING_FAULTS = (Fault.RATE_LIMIT, Fault.OVERLOADED, Fault.SERVER, Fault.CONNECTION, Fault.TIMEOUT)


class Limits(BaseModel):
    """The part that is policy: it has versions, and only administrators raise it. None is no limit."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    max_steps: int = Field(200, ge=1, le=100_000, description="Model calls in one run.")
    max_tokens_per_task: int | None = Field(None, ge=1, description="Input and output tokens in one run.")
    max_network_requests: int | None = Field(None, ge=0, description="Network requests in one run.")
    tool_timeout: float = Field(600, gt=0, le=DAY, description="Seconds for one tool call.")
    model_timeout: float = Field(600, gt=0, le=DAY, description="Seconds for one model call.")
    task_timeout: float | None = Field(None, gt=0, description="Seconds of work in one run; waiting does not count.")
    confirmation_timeout: float = Field(DAY, gt=0, le=365 * DAY, description="Seconds until a request expires.")
    max_children: int = Field(30, ge=0, le=1000, description="Child runs of one run.")
    max_delegation_depth: int = Field(2, ge=0, le=8, description="How many levels deep work may be handed down.")


class Behavior(Limits):
    planning: bool = Field(False, description="Make a plan first, and work through its steps.")
    goal_tracking: bool = Field(False, description="Draw criteria from the task, and check the work against them.")
    reflection: bool = Field(False, description="Take a second look at the results of calls.")
    adaptive_strategy: bool = Field(False, description="Choose the strategy by how complex the task is.")
    plan_approval: bool = Field(False, description="Work only to a plan that a person has approved.")
    reflect_on: Literal["failures", "every_call"] = "failures"
    max_replans: int = Field(2, ge=0, le=10, description="New plans in one run, after a failed step or a denial.")
    max_iterations: int = Field(3, ge=1, le=20, description="Tries at the goal in an iterative run.")
    delegates: tuple[str, ...] = Field((), max_length=100, description="Names of the agents that it may hand work to.")

    thinking: Literal["off", "low", "medium", "high"] = "off"
    max_output_tokens: int = Field(16_000, ge=1, le=1_000_000, description="Tokens in one reply.")
    context_window: int | None = Field(None, ge=2000, description="Tokens, where the model's own figure is wrong.")
    always_rehearse: bool = Field(False, description="Preview the effects of every command that asks.")

    retry_attempts: int = Field(8, ge=1, le=1000, description="Tries of one model call, the first included.")
    retry_backoff: float = Field(1, ge=0, le=3600, description="Seconds before the second try; it then doubles.")
    retry_max_backoff: float = Field(300, ge=0, le=DAY, description="The longest pause between tries, in seconds.")
    retry_on: tuple[Fault, ...] = PASSING_FAULTS
    fallback_model: str = Field("", description="Takes over a run when the tries are used up.")
    side_model: str = Field("", description="A cheaper model for summaries, plans and checks.")

    @property
    def deliberates(self) -> bool:
        return self.planning or self.goal_tracking or self.reflection or self.adaptive_strategy or self.plan_approval
