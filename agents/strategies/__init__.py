"""Strategies choose a run's next step, in `choosing.choose`. Only the loop performs it."""

STRATEGIES = {
    "direct": "Direct: work until there is an answer",
    "planned": "Planned: make a plan, then one step after another",
    "iterative": "Iterative: try, check against the goal, refine",
    "parallel": "Parallel: make a plan, then independent steps at once",
}
