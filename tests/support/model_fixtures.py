import pytest

from tests.support.scripted_model import ScriptedModel


@pytest.fixture
def model_server():
    """A scripted model of this test's own, on loopback. Anthropic's base URL is `.url`; the others add /v1."""
    server = ScriptedModel().start()
    yield server
    server.stop()
