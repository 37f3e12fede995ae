"""How an agent's commands are confined."""

from pydantic import BaseModel, ConfigDict, Field


class Mount(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    source: str
    target: str
    read_only: bool = True


class SandboxSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: str = "process"
    image: str = ""
    memory_mb: int = Field(2048, ge=16)
    cpu_seconds: int = Field(600, ge=1)
    disk_mb: int = Field(2048, ge=1)
    processes: int = Field(512, ge=8)
    # Off closes the network even to allowed domains.
    network: bool = True
    mounts: tuple[Mount, ...] = ()
    environment: dict[str, str] = {}


class RehearsalSettings(SandboxSettings):
    """The context's workspace is a copy, and nothing outside it may change."""

    stands_for: str
