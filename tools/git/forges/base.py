"""What Krebs needs of a forge, and what all forges have in common. The token goes to the forge's own host alone."""

import base64
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from tools.certificates import tls
from tools.git.commits import Commits
from tools.results import ToolError

if TYPE_CHECKING:
    import httpx2

MOST_PAGES = 30
# A word joiner after these keeps a mention from ringing, and a line from being one of GitLab's quick actions.
ACTS = re.compile(r"(?<![A-Za-z0-9])@(?=\S)|&(?=#|commat;)|^[ \t]*/", re.MULTILINE)


class ForgeError(ToolError):
    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        # In seconds, for a fault that may pass.
        self.retry_after = retry_after


@dataclass(frozen=True)
class Event:
    """Someone opened, labelled or commented on an issue, or commented on a pull request."""

    repository: str
    sender: str
    sender_id: int
    number: int
    title: str
    description: str
    # When it happened, as the forge spells that.
    at: str
    # The address of the pull request, if that is where it happened.
    pull_request: str = ""
    is_new: bool = False
    is_open: bool = True
    labels_added: list[str] = field(default_factory=list)
    # The forge did not say which are new, so those are all of the issue's.
    lists_all_labels: bool = False
    comment: str | None = None
    # Its remarks on lines are not in the event.
    is_review: bool = False


@dataclass(frozen=True)
class Comment:
    author: str
    text: str


@dataclass(frozen=True)
class PullRequest:
    number: int
    url: str
    text: str


@dataclass(frozen=True)
class Forge(ABC):
    """One repository on a forge. Its requests raise ForgeError."""

    kind: ClassVar[str]
    title: ClassVar[str]
    # The setting that has its address, and the secret that has its token.
    setting: ClassVar[str]
    secret: ClassVar[str]
    pull_requests: ClassVar[str] = "pulls"

    site: str
    name: str
    token: str = field(default="", repr=False)

    @staticmethod
    @abstractmethod
    def is_signed(secret: str, headers: Mapping[str, str], body: bytes) -> bool: ...

    @staticmethod
    @abstractmethod
    def event_in(payload: dict[str, Any]) -> Event | None:
        """None for any other kind. Raises LookupError, TypeError or AttributeError if a part is missing."""

    @property
    @abstractmethod
    def api(self) -> str:
        """The address under which the repository's routes lie."""

    @abstractmethod
    def may_write(self, event: Event) -> bool:
        """Whether its sender may push."""

    @abstractmethod
    def contains(self, branch: str, commit: str) -> bool: ...

    @abstractmethod
    def find_pull_request(self, branch: str, into: str) -> PullRequest | None:
        """An open one."""

    @abstractmethod
    def create_pull_request(self, branch: str, into: str, title: str, text: str, draft: bool) -> str:
        """Returns its address."""

    @abstractmethod
    def describe_pull_request(self, number: int, text: str) -> None: ...

    @abstractmethod
    def comments(self, number: int, *, of_pull_request: bool) -> list[Comment]: ...

    @abstractmethod
    def add_comment(self, number: int, text: str, *, of_pull_request: bool) -> None: ...

    def remarks_of(self, review: Event) -> list[str]:
        return []

    @property
    def url(self) -> str:
        return f"{self.site}/{self.name}"

    @property
    def git_config(self) -> dict[str, str]:
        credentials = base64.b64encode(f"x-access-token:{self.token}".encode()).decode()
        return {"http.extraHeader": f"Authorization: Basic {credentials}", "http.followRedirects": "false"}

    def require_pushed(self, commit: str, branch: str) -> None:
        """Otherwise the pull request would carry commits that the approver did not see."""
        if not self.contains(branch, commit):
            raise ToolError(
                f"{self.title} shows no commit {commit[:10]}, where this work starts, on {branch} of {self.name}. "
                f"A person must push {branch} first, or give the token access to the repository."
            )

    def lacks(self, commits: Commits, branch: str) -> bool:
        """Whether a push would make the branch anew."""
        said = self.push(commits, branch, "--dry-run", "--force", "--porcelain")
        return any(line.startswith(b"*\t") for line in said.splitlines())

    def push(self, commits: Commits, branch: str, *options: str) -> bytes:
        refs = f"{commits.head}:refs/heads/{branch}"
        return commits.repository.git("push", *options, f"{self.url}.git", refs, config=self.git_config)

    def open_pull_request(self, branch: str, into: str, title: str, body: str, draft: bool, warning: str) -> str:
        """Its address. If the branch has an open one, that is returned, and its text gets `warning` if it lacks it."""
        if not (earlier := self.find_pull_request(branch, into)):
            return self.create_pull_request(branch, into, quiet(title), _with(warning, quiet(body)), draft)
        text = earlier.text.replace("\r\n", "\n")
        if warning and warning not in text:
            self.describe_pull_request(earlier.number, _with(warning, text))
        return earlier.url

    def ask(self, method: str, path: str, **options: Any) -> "httpx2.Response":
        import httpx2

        headers = {"Authorization": f"Bearer {self.token}", "Accept": "application/json"}
        try:
            return httpx2.request(method, f"{self.api}/{path}", headers=headers, timeout=30, verify=tls(), **options)
        except httpx2.HTTPError as error:
            raise ForgeError(f"{self.title} could not be reached ({type(error).__name__}).", 0) from error

    def read(self, answer: "httpx2.Response") -> Any:
        said = f"{self.title} answered {answer.status_code}: {answer.text[:500].strip()}"
        if answer.is_success:
            try:
                return answer.json()
            except ValueError:
                raise ForgeError(f"{said} That is not its API. Check {self.setting}.") from None
        if (seconds := _pause(answer)) is not None:
            raise ForgeError(said, seconds)
        if answer.status_code in (401, 403, 404):
            said += f" The token must be allowed to write the contents, issues and pull requests of {self.name}."
        elif answer.is_redirect:
            said += " The repository has moved, so a person must correct its origin."
        raise ForgeError(said)

    def find(self, path: str, **options: Any) -> Any:
        """None if there is no such thing."""
        answer = self.ask("GET", path, **options)
        return None if answer.status_code == 404 else self.read(answer)

    def listed(self, path: str, **query: Any) -> Iterator[Any]:
        """Pages are counted, since a link that the server gives could lead the token elsewhere."""
        for page in range(1, MOST_PAGES + 1):
            answer = self.ask("GET", path, params={**query, "page": page, "per_page": 100, "limit": 50})
            yield from self.read(answer)
            if "next" not in answer.links:
                return
        raise ForgeError(f"{self.title} lists more than {MOST_PAGES} pages of {path}.")


def quiet(text: str) -> str:
    return ACTS.sub("\\g<0>\u2060", text)


def _pause(answer: "httpx2.Response") -> float | None:
    """How long to wait after a fault that may pass. GitHub's rate limits can come as 403."""
    headers = answer.headers
    if (after := headers.get("retry-after", "")).isdecimal():
        return float(after)
    if headers.get("x-ratelimit-remaining") == "0" and (reset := headers.get("x-ratelimit-reset", "")).isdecimal():
        return max(0.0, float(reset) - time.time())
    if answer.status_code == 429 or (answer.status_code == 403 and "rate limit" in answer.text):
        return 60.0
    return 0.0 if answer.status_code == 408 or answer.is_server_error else None


def _with(warning: str, body: str) -> str:
    """It comes first, where no open comment or fence in the body can hide it. It replaces an earlier one."""
    if warning:
        heading = re.escape(warning.partition("\n")[0])
        body = re.sub(rf"\A{heading}\n\n(?:    .*\n?)+\n?", "", body)
    return "\n\n".join(filter(None, [warning, body]))
