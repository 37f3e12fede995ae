import click

from krebs_site.cli._shared import host_option, port_option


@click.command()
@host_option
@port_option
@click.option("--local-model", metavar="NAME", help="Run this Ollama model on this machine, such as qwen3:8b.")
def command(local_model: str | None) -> None:
    """Run all of Krebs in the foreground, and print a sign-in link."""
    from krebs_site.launcher.up import run_everything

    run_everything(local_model and local_model.removeprefix("ollama/"))
