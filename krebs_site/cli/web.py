import click

from krebs_site.cli._shared import host_option, port_option


@click.command()
@host_option
@port_option
def command() -> None:
    """Serve the pages and the API."""
    # Daphne installs its reactor on import, and wants to be first.
    from daphne.server import Server  # isort: skip
    from daphne.endpoints import build_endpoint_description_strings
    from django.conf import settings
    from django.core import checks
    from django.urls import get_resolver

    from krebs_site.launcher import say
    from krebs_site.launcher.claims import listen
    from krebs_site.launcher.imports import loading
    from krebs_site.launcher.site import open_site
    from krebs_site.settings.environment import home

    listen(settings.HTTP_HOST, settings.HTTP_PORT).close()
    with open_site():
        with loading():
            from krebs_site.asgi import application

            get_resolver().check()  # Loads every view now, so that a broken one stops the start.
        for warning in checks.run_checks(tags=["krebs"]):
            say(f"Warning: {warning.msg} {warning.hint}")
        home.address.write_text(settings.KREBS_URL)
        Server(application, build_endpoint_description_strings(settings.HTTP_HOST, settings.HTTP_PORT)).run()
