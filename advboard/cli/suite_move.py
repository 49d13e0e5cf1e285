"""The command `advboard suite move`."""

from pathlib import Path

import click

from advboard.cli.options import root_option
from advboard.cli.output import progress_display, show
from advboard.lab.authoring.large_files import at_url, choose_files, move_files, on_hub
from validator.errors import refusal
from validator.suites.catalog import find_suite, is_shipped
from validator.wording import listing


@click.command("move")
@click.argument("name", metavar="SUITE")
@click.argument("files", metavar="[FILE]...", nargs=-1)
@click.option("--hub", metavar="OWNER/NAME", help="A Hub repository that has the files under their paths in the suite.")
@click.option(
    "--repo-type",
    type=click.Choice(("dataset", "model")),
    default="dataset",
    show_default=True,
    help="The kind of the --hub repository.",
)
@click.option(
    "--revision",
    default="main",
    show_default=True,
    help="The revision of the --hub repository. Its current commit is pinned.",
)
@click.option("--url", help="The address of one file or, if it ends in a slash, of a copy of the suite's folder.")
@root_option
def suite_move(
    name: str, files: tuple[str, ...], hub: str | None, repo_type: str, revision: str, url: str | None, root: Path
) -> None:
    """Replace a suite's large files by the addresses to which you have uploaded them.

    Each FILE is downloaded and compared with the suite's copy. With no FILE, this is done for every file over GitHub's
    limit of 100 MiB. The file is then removed from the suite's folder, and is fetched on first use. The suite's hash
    and its results stay valid.
    """
    if bool(hub) == bool(url):
        raise click.UsageError("Give either --hub or --url.")
    suite = find_suite(name, root)
    if is_shipped(suite):
        raise refusal("bad-suite", f"{suite.id} ships with advboard, and cannot be changed.")
    if not (names := choose_files(suite, files)):
        show(f"{suite.id} has no file over 100 MiB. To move others, name them.")
        return
    if url and not url.endswith("/") and len(names) > 1:
        raise click.UsageError(f"One --url cannot be {listing(names)}. Name one FILE, or end the URL in a slash.")
    with progress_display() as progress:
        move_files(suite, names, at_url(url) if url else on_hub(str(hub), revision, repo_type), progress)
    show(f"Moved out of {suite.folder}: {listing(names, 20)}")
