import click

from krebs_site.cli._shared import active_user, port_option


@click.command()
@click.argument("user", default="admin")
@port_option
def command(user: str) -> None:
    """Print a link that signs USER (or admin) in once."""
    from django.conf import settings

    from krebs_site.launcher.site import open_site

    with open_site():
        from agents.actions.people import issue_sign_in_link

        click.echo(settings.KREBS_URL + issue_sign_in_link(active_user(user)))
