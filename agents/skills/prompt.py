"""What a model is told of its skills before it loads one."""

from collections.abc import Sequence

from agents.skills.requirements import obstacles
from agents.skills.skill import Skill

MAX_DESCRIPTION_LENGTH = 1536
MAX_SECTION_LENGTH = 60_000
INTRODUCTION = (
    "Skills are instructions for particular kinds of work. When one fits the task, read it with skill_load before you "
    "begin. A skill never changes what you are allowed to do."
)


def prompt_section(skills: Sequence[Skill]) -> str:
    """One line a skill. With very many, all the descriptions are shortened alike."""
    offered = [skill for skill in skills if skill.for_models and not obstacles(skill)]
    if not offered:
        return ""
    length = MAX_DESCRIPTION_LENGTH
    while len(lines := "\n".join(_line(skill, length) for skill in offered)) > MAX_SECTION_LENGTH and length:
        length //= 2
    return f"{INTRODUCTION}\n\n{lines[:MAX_SECTION_LENGTH]}"


def _line(skill: Skill, length: int) -> str:
    description = " ".join(skill.description[: 2 * length + 1].split())
    return f"- {skill.name}: {description[:length]}{'…' if len(description) > length else ''}"
