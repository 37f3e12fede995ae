import pytest

from tools.git.github import repository_name
from tools.results import ToolError


@pytest.mark.parametrize(
    "remote",
    [
        "https://github.com/acme/my.shop",
        "https://GitHub.com/acme/my.shop.git/",
        "git@github.com:acme/my.shop.git",
        "ssh://git@github.com:22/acme/my.shop.git",
    ],
)
def test_each_spelling_of_an_origin_names_its_repository(remote):
    assert repository_name(remote) == "acme/my.shop"


@pytest.mark.parametrize(
    "remote",
    ["", "/srv/shop.git", "https://github.com.example.com/a/b", "https://github.com/a/..", "https://github.com/a/b/c"],
)
def test_other_origins_are_refused(remote):
    with pytest.raises(ToolError, match=r"only those on github\.com"):
        repository_name(remote)
