"""How an agent's commands are confined."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

# A name, perhaps with extras and a version: never an option, a path or a URL.
Requirement = Annotated[
    str, StringConstraints(strip_whitespace=True, pattern=r"^[A-Za-z0-9][\w.\[\],=<>~!* -]*$", max_length=200)
]
# More than any host has, and still a number that the kernel takes.
HIGHEST_LIMIT = 10**9


class Mount(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    source: str
    target: str
    read_only: bool = True


class SandboxSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: str = "process"
    # A container's image, or E2B's template.
    image: str = ""
    # The container engine's, such as gVisor's runsc. A count inside the pattern would compile to 10 MB.
    runtime: str = Field("", pattern=r"^[\w.-]*$", max_length=100)
    memory_mb: int = Field(2048, ge=16, le=HIGHEST_LIMIT)
    cpu_seconds: int = Field(600, ge=1, le=HIGHEST_LIMIT)
    disk_mb: int = Field(2048, ge=1, le=HIGHEST_LIMIT)
    processes: int = Field(512, ge=8, le=HIGHEST_LIMIT)
    # Off closes the network even to allowed domains.
    network: bool = True
    mounts: tuple[Mount, ...] = ()
    environment: dict[str, str] = {}
    # Python packages that are ready without the agent installing them.
    packages: tuple[Requirement, ...] = ()

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        if self.has_image and self.packages:
            raise ValueError("this sandbox has only its image's packages; choose an image that has them")
        if self.runtime and self.kind != "docker":
            raise ValueError("only the docker sandbox takes a runtime")
        return self

    @property
    def has_image(self) -> bool:
        """Whether it brings its own programs, in place of the host's."""
        return self.kind in ("docker", "e2b")

    @property
    def transfer_seconds(self) -> int:
        """For sending the files and taking them back, beyond a command's own time."""
        return 900 if self.kind == "e2b" else 0

    def for_krebs_itself(self) -> Self:
        """Krebs's own programs, such as the one that makes a patch, never run on a machine that an agent controls."""
        return self.model_copy(update={"kind": "process"}) if self.kind == "e2b" else self


class StandInSettings(SandboxSettings):
    """The context's workspace is a clone. Commands see it at the original's path, so editable installs lead to it."""

    stands_for: str
    # The package folders that it borrows from an earlier session instead, each with the name of its kept copy.
    kept: dict[str, str] = {}


class RehearsalSettings(StandInSettings):
    """The call is staged only to be shown, and nothing that its stage does not hold back may change."""
