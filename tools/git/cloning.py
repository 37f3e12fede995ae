"""Clones a workspace's last commit onto a new branch. The workspace is read-only meanwhile."""

import re
from dataclasses import dataclass
from pathlib import Path

from tools.context import ToolContext
from tools.git.scripts import run_script
from tools.handback import read_report
from tools.results import ToolError
from tools.sandbox import exchange
from tools.sandbox.settings import Mount

# The folder may hold a person's attachments already, or what an interrupted try left.
CLONE = r"""
clone=$1 branch=$2 facts=$3
fail() { echo "$1"; exit 1; }
[ -d .git ] || fail "$PWD is not the top folder of a git repository (a linked worktree is not one)."
base=$(git rev-parse --quiet --verify HEAD) || fail "The repository has no commit yet."
printf '%s\n' "$base" "$(git branch --show-current)" "$(git config --get remote.origin.url || true)" \
    "$(git status --porcelain -- . ':(exclude,attr:filter=hidden)' | wc -l)" > "$facts"

rm -rf "$clone/.git"
git clone --quiet --bare --no-local --upload-pack 'git -c safe.directory="*" upload-pack' . "$clone/.git"
mkdir -p "$clone/.git/info"
{ cat .git/info/exclude 2>/dev/null || true; printf '\n/attachments/\n__pycache__/\n'; } > "$clone/.git/info/exclude"
cd "$clone"
git config core.bare false
git config --remove-section remote.origin
git checkout --quiet --force -B "$branch" "$base"
# Git cannot write to a hidden file, and `git stash` or `git reset --hard` would stop there.
git ls-files -z ':(attr:filter=hidden)' | git update-index -z --skip-worktree --stdin
"""
COMMIT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


@dataclass(frozen=True)
class Origin:
    base: str
    # Empty when HEAD is detached.
    base_branch: str
    remote: str
    uncommitted_files: int


def clone(context: ToolContext, into: Path, branch: str) -> Origin:
    target = Mount(source=str(into), target=str(into), read_only=False)
    with exchange() as (folder, mount):
        run_script(context, CLONE, [str(into), branch, str(folder / "facts")], [target, mount], read_only=True)
        facts = (read_report(folder / "facts") or b"").decode(errors="replace").split("\n")[:-1]
    if len(facts) != 4 or not COMMIT_ID.fullmatch(facts[0]):
        raise ToolError("Git did not say how the repository stands.")
    base, base_branch, remote, uncommitted = facts
    return Origin(base, base_branch, re.sub(r"(?<=://)[^/]*@", "", remote), int(uncommitted))
