"""Skills."""

import os
from pathlib import Path

from krebs_site.settings.environment import KREBS_HOME, env

KREBS_MANAGED_SKILLS = KREBS_HOME / "skills"
# More folders of skills, separated like PATH. A later one overrides an earlier one.
KREBS_SKILL_DIRS = [
    Path(folder.strip()).expanduser().resolve()
    for folder in env.str("KREBS_SKILL_DIRS", "").split(os.pathsep)
    if folder.strip()
]
# What the bundled web-search skill fetches, with {query} where the words go.
KREBS_SEARCH_URL = env.str("KREBS_SEARCH_URL", "").strip()
# A skill's folder is uploaded file by file. Each may hold a descriptor open, and a process often has only 1,024.
DATA_UPLOAD_MAX_NUMBER_FILES = 500
