"""`sweep schema`."""

import click

from search_spaces.errors import BadInput
from sweep_service.cli.base import json_option, main
from sweep_service.cli.output import print_json


@main.command()
@click.option("--markdown", is_flag=True, help="Describe every key in Markdown tables instead.")
@json_option
def schema(markdown: bool, as_json: bool) -> None:
    """Print the JSON Schema of a sweep file."""
    from search_spaces.schema.settings_page import settings_page
    from search_spaces.schema.sweep import SweepFile

    if markdown and as_json:
        raise BadInput("give --markdown or --json, not both")
    if markdown:
        click.echo(settings_page().encode(), nl=False)  # UTF-8, whatever the locale.
    else:
        print_json(SweepFile.model_json_schema())
