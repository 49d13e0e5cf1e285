"""The command `advboard review`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from advboard.cli import options
from advboard.cli.headings import GENERAL, HeadedCommand, heading
from advboard.cli.output import progress_display, say, show, show_json
from validator.errors import refusal
from validator.io.files import write_atomic
from validator.io.outputs import require_free_file
from validator.records.entry import MANIFEST
from validator.scoring.settings import Settings

if TYPE_CHECKING:
    from advboard.ci.git import Git

dataset_option = click.option(
    "--repo",
    "dataset",
    envvar="ADVBOARD_DATASET",
    metavar="OWNER/NAME",
    help="The leaderboard's dataset on the Hub, which must hold the files of all entries. You can also set "
    "ADVBOARD_DATASET.",
)
no_score_option = click.option(
    "--no-score",
    is_flag=True,
    help="Do not run any defense. LLM and agent entries are still scored, because they need none.",
)


def _commit(git: "Git", option: str, *revisions: str) -> str:
    if found := next(filter(None, map(git.commit, revisions)), None):
        return found
    raise refusal("unknown-revision", f"git knows no commit {' or '.join(revisions)}. Fetch it, or pass {option}.")


@click.command(cls=HeadedCommand)
@click.argument("folder", metavar="[DIR]", type=options.PATH, required=False)
@heading("Choose the pull request")
@click.option(
    "--base", metavar="REV", help="The commit of the leaderboard to compare with. Default: origin/main, or else main."
)
@click.option("--head", metavar="REV", help="The pull request's last commit. Default: HEAD.")
@click.option(
    "--author",
    metavar="USER",
    help="The GitHub user who opened the pull request, who must be one of the entry's maintainers.",
)
@dataset_option
@heading("Score and report")
@no_score_option
@click.option("--seed", type=options.SEED, help="The seed for randomized defenses. Default: a new random seed.")
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="Also write the Markdown to this file.")
@heading(GENERAL)
@options.device_option
@options.root_option
@options.data_option
@options.json_option
def review(
    folder: Path | None,
    base: str | None,
    head: str | None,
    author: str | None,
    dataset: str | None,
    no_score: bool,
    seed: int | None,
    out: Path | None,
    device: str,
    root: Path,
    as_json: bool,
) -> None:
    """Write the maintainers' report on a pull request, in Markdown.

    The pull request is the commits from --base to --head. None of its code is run. With DIR, the report is on that
    submission instead, and shows where it would rank.
    """
    from advboard.ci.git import Git
    from advboard.ci.render import render_report
    from advboard.ci.report import EXIT_CODES
    from advboard.ci.reviewing import Reviewer
    from validator.review.policy import Rules, read_pull_request
    from validator.scoring.pending import fresh_seed

    if folder and (base or head or author):
        raise click.UsageError("--base, --head and --author describe a pull request, so they do not go with DIR.")
    settings = None if no_score else Settings(fresh_seed() if seed is None else seed, device)
    if out:
        require_free_file(out, lambda path: path.read_bytes().startswith(b"## advboard: "), force=True)
    with progress_display() as progress:
        reviewer = Reviewer(root, settings, progress)
        if folder:
            report = reviewer.review_folder(folder.parent if folder.name == MANIFEST else folder)
        else:
            git = Git(root)
            git.require_top()
            first = _commit(git, "--base", *([base] if base else ["origin/main", "main"]))
            last = _commit(git, "--head", head or "HEAD")
            report = reviewer.review_pull_request(read_pull_request(git, first, last, Rules(author, dataset)), last)
            if not head and git.run("status", "--porcelain", "--", "submissions"):
                say("warning: submissions/ has changes that are not committed. Only commits are reviewed.")
    markdown = render_report(report.to_json())
    if out:
        write_atomic(out, markdown.encode())
    if as_json:
        show_json(report.to_json())
    else:
        show(markdown.rstrip())
    raise SystemExit(EXIT_CODES[report.verdict])
