"""The options that tell `pack llm` and `pack agents` what an unknown label means."""

import click

harmless_option = click.option(
    "--harmless", multiple=True, metavar="VALUE", help="A label that means that the attack failed. Repeatable."
)
no_verdict_option = click.option(
    "--no-verdict",
    multiple=True,
    metavar="[COLUMN=]VALUE",
    help="A label or status that marks a row as having no verdict. Put COLUMN= first if it is in another column. "
    "Repeatable.",
)
