"""Ubuntu lets a program make user namespaces only if it has an AppArmor profile that says so."""

import re
import shlex
import subprocess
from pathlib import Path

SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
PROFILE = "/etc/apparmor.d/krebs-bwrap"


def command_for(bwrap: Path) -> str:
    """What allows this bubblewrap. Empty unless AppArmor is what stops it."""
    # Some kernels let only root read the switch, so a trial tells whether it is on.
    if not (SWITCH.exists() and bwrap.exists()):
        return ""
    if not subprocess.run([bwrap, "--unshare-all", "--ro-bind", "/", "/", "true"], capture_output=True).returncode:
        return ""
    path = re.sub(r'[][*?{}^"\\]', r"\\\g<0>", str(bwrap.resolve()))
    profile = f'abi <abi/4.0>, profile krebs-bwrap "{path}" flags=(unconfined) {{ userns, }}'
    return f"printf '%s\\n' {shlex.quote(profile)} | sudo tee {PROFILE} && sudo apparmor_parser -r {PROFILE}"
