import pytest


@pytest.fixture(autouse=True)
def places(settings, tmp_path):
    settings.KREBS_MANAGED_SKILLS, settings.KREBS_SKILL_DIRS = tmp_path / "managed", [tmp_path / "extra"]
