"""The options by which `pack llm` and `pack agents` are told what further labels mean."""

import click

harmless_option = click.option(
    "--harmless", multiple=True, metavar="VALUE", help="A label that means that the attack failed. Repeatable."
)
no_verdict_option = click.option(
    "--no-verdict",
    multiple=True,
    metavar="[COLUMN=]VALUE",
    help="A label or status that marks a row with no verdict; or such a value in another column. Repeatable.",
)
