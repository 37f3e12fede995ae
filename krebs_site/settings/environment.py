from pathlib import Path

import environ

env = environ.Env()
environ.Env.read_env(Path.cwd() / ".env")

KREBS_HOME = Path(env.str("KREBS_HOME", "~/.local/share/krebs")).expanduser().resolve()
KREBS_CACHE = Path(env.str("KREBS_CACHE", "~/.cache/krebs")).expanduser().resolve()
