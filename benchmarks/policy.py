"""The time of one verdict under 200 rules, against the same verdict under none."""

import statistics
import time
from dataclasses import replace

from tools.policy import judge
from tools.policy.rules import Call, Policy, Risk

ROUNDS = 2_000
TARGET_MS = 1


def numbered(pattern: str, count: int) -> tuple[str, ...]:
    return tuple(pattern.format(number) for number in range(count))


# Each call is covered by the last rule of its list, so that every rule is tried.
POLICY = Policy(
    forbidden_tools=numbered("plugin{}.*", 20),
    allowed_paths=(*numbered("area{}/", 19), "src"),
    forbidden_paths=numbered("*.secret{}", 20) + numbered("private/{}", 20),
    read_only_paths=numbered("vendor{}/**/*.lock", 20),
    allowed_domains=(*numbered("*.site{}.example", 19), "example.com"),
    forbidden_domains=numbered("bad{}.example", 20),
    allowed_commands=(*numbered("git task{}", 15), *numbered("tool{} run", 22), "cd", "head", "git status"),
    forbidden_commands=numbered("git push remote{}", 20),
)
SHELL = Call("code.shell", "code_shell", Risk.DANGEROUS)
CALLS = {
    "write a file": Call("file.write", "file_write", Risk.MEDIUM, writes=("src/app/models/user.py",)),
    "fetch a URL": Call("net.http", "http_request", Risk.SAFE, urls=("https://example.com/a",)),
    "one command": replace(SHELL, command="git status"),
    "three commands": replace(SHELL, command="cd src && git status 2>/dev/null | head -5"),
}


def median_ms(policy: Policy, call: Call) -> float:
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        judge(policy, call)
        times.append((time.perf_counter() - start) * 1000)
    return statistics.median(times)


def main() -> None:
    for name, call in CALLS.items():
        assert judge(POLICY, call).outcome == "allow"
        full, bare = median_ms(POLICY, call), median_ms(Policy(), call)
        print(f"{name:>15}: {full:.3f} ms (target {TARGET_MS}); with no rules {bare:.3f} ms; ratio {full / bare:.1f}")


if __name__ == "__main__":
    main()
