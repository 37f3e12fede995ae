"""Pushes a branch to the site's GitHub and opens its pull request. The token goes to no other host."""

import base64
import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

from django.conf import settings

from tools.git.commits import Commits
from tools.results import ToolError

if TYPE_CHECKING:
    import httpx2

# https://host/owner/name, ssh://git@host/owner/name or git@host:owner/name, each with or without .git.
REMOTE = re.compile(
    r"(?:\w+://(?:[^/@]+@)?(?P<host>[^/:]+)(?::\d+)?/|(?:[^/@]+@)?(?P<ssh_host>[^/:]+):/?)"
    r"(?P<name>\w[\w-]*/(?!\.\.?(?:\.git)?/?\Z)[\w.-]+?)(?:\.git)?/?",
    re.ASCII,
)


def repository_name(remote: str) -> str:
    """`owner/name`. Raises ToolError for a remote that is not on the site's GitHub."""
    match, host = REMOTE.fullmatch(remote.strip()), urlsplit(settings.KREBS_GITHUB_URL).hostname
    if not match or (match["host"] or match["ssh_host"]).lower() != host:
        found = f"is {remote}" if remote else "is not set"
        raise ToolError(f"The repository's origin {found}, and only those on {host} can be published.")
    return match["name"]


@dataclass(frozen=True)
class GitHub:
    name: str
    token: str = field(repr=False)

    def require_pushed(self, commit: str, branch: str) -> None:
        """Otherwise the pull request would carry commits that the approver did not see."""
        answer = self.ask("GET", f"compare/{quote(branch)}...{commit}", params={"per_page": 1})
        if answer.status_code == 404 or self.read(answer)["ahead_by"]:
            raise ToolError(
                f"GitHub shows no commit {commit[:10]}, where this work starts, on {branch} of {self.name}. "
                f"A person must push {branch} first, or give the token access to the repository."
            )

    def push(self, commits: Commits, branch: str) -> None:
        credentials = base64.b64encode(f"x-access-token:{self.token}".encode()).decode()
        config = {"http.extraHeader": f"Authorization: Basic {credentials}", "http.followRedirects": "false"}
        url = f"{settings.KREBS_GITHUB_URL}/{self.name}.git"
        commits.repository.git("push", "--quiet", url, f"{commits.head}:refs/heads/{branch}", config=config)

    def open_pull_request(self, branch: str, into: str, title: str, body: str, draft: bool) -> str:
        """Its address. If the branch has an open one, that is returned."""
        head = f"{self.name.partition('/')[0]}:{branch}"
        earlier = self.read(self.ask("GET", "pulls", params={"head": head, "base": into, "state": "open"}))
        wanted = {"head": branch, "base": into, "title": title, "body": body, "draft": draft}
        return (earlier[0] if earlier else self.read(self.ask("POST", "pulls", json=wanted)))["html_url"]

    def ask(self, method: str, path: str, **options: Any) -> "httpx2.Response":
        import httpx2

        site = settings.KREBS_GITHUB_URL
        api = "https://api.github.com" if site == "https://github.com" else f"{site}/api/v3"
        headers = {"Authorization": f"Bearer {self.token}", "Accept": "application/vnd.github+json"}
        try:
            return httpx2.request(method, f"{api}/repos/{self.name}/{path}", headers=headers, timeout=30, **options)
        except httpx2.HTTPError as error:
            raise ToolError(f"GitHub could not be reached ({type(error).__name__}).") from error

    def read(self, answer: "httpx2.Response") -> Any:
        if answer.is_success:
            return answer.json()
        hint = ""
        if answer.status_code in (401, 403, 404):
            hint = f" The token must be allowed to write the contents and pull requests of {self.name}."
        elif answer.is_redirect:
            hint = " The repository has moved, so a person must correct its origin."
        raise ToolError(f"GitHub answered {answer.status_code}: {answer.text[:500]}{hint}")
