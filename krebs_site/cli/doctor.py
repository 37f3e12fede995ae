import click


@click.command()
def command() -> None:
    """Check each part of Krebs, and name the fix for what is wrong."""
    import django

    from krebs_site.doctor import examine
    from krebs_site.launcher.servers import embedded_servers

    healthy = True
    with embedded_servers():
        django.setup()
        for finding in examine():
            word, colour = (
                ("ok", "green") if not finding.fix else ("note", "yellow") if finding.optional else ("FAIL", "red")
            )
            click.echo(f"{click.style(word.ljust(4), fg=colour)}  {finding.subject}: {finding.detail}")
            if finding.fix:
                click.echo(f"      {finding.fix}")
            healthy = healthy and not finding.failed
    raise SystemExit(0 if healthy else 1)
