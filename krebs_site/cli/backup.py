import os
from pathlib import Path

import click


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def command(file: Path) -> None:
    """Save the database, memories, managed workspaces, snapshots and keys in FILE."""
    from krebs_site.launcher.backup import back_up

    unreadable = back_up(file)
    click.echo(f"Saved {file} ({file.stat().st_size / 1e6:.1f} MB). Keep it private.")
    for key in ("SECRET_KEY", "ENCRYPTION_KEY"):
        if os.environ.get(key):
            click.echo(f"{key} comes from the environment and is not in the backup. Keep a copy of it.")
    for path in unreadable:
        click.echo(f"Cannot read {str(path)!r}", err=True)
    if unreadable:
        raise click.ClickException(
            "The backup lacks what is listed above. Make that readable with chmod, or remove it."
        )
