from agents.judging import INTERNAL_TOOLSET
from agents.models import Run
from agents.undo.changes import Work
from agents.undo.preview import preview_of
from tools import snapshots
from tools.context import ToolContext
from tools.policy.rules import Risk
from tools.results import ToolError, ToolResult
from tools.spec import tool

MOST_NAMED = 20


@tool(
    "workspace.undo",
    name="Undo",
    category="file_write",
    toolset=INTERNAL_TOOLSET,
    risk=Risk.MEDIUM,
    writes=True,
    repeatable=True,
    timeout=3600,
)
def undo(
    context: ToolContext, execution: int | None = None, keep_conflicts: bool = False, overwrite: tuple[str, ...] = ()
) -> ToolResult:
    """Take back the changes of a run, or of one of its calls. Of later edits, only those in `overwrite` are lost."""
    run = Run.objects.filter(undos=context.run_id).first()
    if run is None:
        raise ToolError("Only a person can start an undo.")
    work = Work(run, run.executions.get(id=execution) if execution else None)
    work.context = context
    # Planned again, now that no other call can write.
    plan = preview_of(work, keep_conflicts=keep_conflicts).plan
    agreed = set(overwrite)
    if unasked := [conflict for conflict in plan.conflicts if conflict.path not in agreed]:
        raise ToolError(f"Nothing was undone. {unasked[0].path}: {unasked[0].reason}. Look at the preview again.")
    snapshots.perform(context, plan)
    restored = sum(1 for step in plan.operations if step.wanted)
    lines = [f"Restored {restored:,} and removed {len(plan.operations) - restored:,} files and folders."]
    lines += [f"Not undone: {left.path} ({left.reason})." for left in plan.not_covered[:MOST_NAMED]]
    if plan.not_covered[MOST_NAMED:]:
        lines.append(f"{len(plan.not_covered) - MOST_NAMED:,} more were not undone.")
    return ToolResult("\n".join(lines))
