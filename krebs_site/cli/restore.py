from pathlib import Path

import click


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def command(file: Path) -> None:
    """Fill a new home from the backup in FILE."""
    from krebs_site.launcher.backup import restore

    restore(file)
    click.echo("Restored. Start Krebs with `krebs up`.")
