import pytest

from memory.models import Memory


@pytest.fixture
def memory(db, tmp_path, settings):
    """An attached folder, searched by keywords until a test chooses an embedder."""
    settings.KREBS_EMBEDDER = "none"
    (tmp_path / "notes").mkdir()
    return Memory.objects.create(name="Notes", folder=str(tmp_path / "notes"))
