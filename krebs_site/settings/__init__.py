"""Settings come from the environment or `.env`; docs/settings.md lists them."""

# ruff: noqa: F403
from krebs_site.settings.api import *
from krebs_site.settings.base import *
from krebs_site.settings.files import *
from krebs_site.settings.git import *
from krebs_site.settings.memory import *
from krebs_site.settings.monitoring import *
from krebs_site.settings.notifications import *
from krebs_site.settings.runtime import *
from krebs_site.settings.sandbox import *
from krebs_site.settings.skills import *
from krebs_site.settings.web import *
