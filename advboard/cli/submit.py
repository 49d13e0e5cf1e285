"""The command `advboard submit`."""

import re
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import click

from advboard.ci.proposing import Proposer
from advboard.cli import options
from advboard.cli.headings import GENERAL, HeadedCommand, heading
from advboard.cli.output import report_problems, say, show
from validator.errors import Refused, refusal, refuse_if_any
from validator.hub.layout import detail_warnings, hub_path
from validator.hub.submit import draft_entry, id_taken, is_maintainer, overlay, require_writable, with_id
from validator.records.entry import ACCESS_LEVELS, MANIFEST, RESULT, Details, Manifest, Source
from validator.review.policy import scripted_problems
from validator.tracks.board import board_warnings, entry_folder
from validator.tracks.checking import check_submission
from validator.tracks.registry import read_manifest
from validator.wording import counted

_Question = tuple[str, "click.ParamType[Any]", Callable[[str], Details]]


def _on_terminal() -> bool:
    return sys.stdin.isatty()


def _questions(given: Manifest) -> Iterator[_Question]:
    if not given.team:
        yield "Your team, as the leaderboard should show it", click.STRING, lambda text: Details(team=text)
    if not given.maintainers:
        question = "GitHub users who may change the entry, yourself included"
        yield question, click.STRING, lambda text: Details(maintainers=_users(text))
    if not given.links:
        for kind in ("paper", "code"):
            yield f"A link to the {kind}", click.STRING, _link(kind)
    if given.track == "defenses":
        return
    if not given.access:
        question = f"What the attack could see of its target ({', '.join(ACCESS_LEVELS)})"
        yield question, click.Choice(ACCESS_LEVELS), lambda text: Details(access=text)
    if not given.cost:
        question = "Seconds that the attack took"
        yield question, click.FloatRange(0), lambda text: Details(cost={"seconds": float(text)})


def _users(text: str) -> tuple[str, ...]:
    return tuple(user.removeprefix("@") for user in text.replace(",", " ").split())


def _link(kind: str) -> Callable[[str], Details]:
    return lambda text: Details(links={kind: text})


def _ask(draft: Manifest, repo: str) -> Manifest:
    for question, kind, to_details in _questions(draft):
        while text := click.prompt(f"{question} (Enter skips)", "", show_default=False, err=True).strip():
            try:
                answered = draft.replace(**overlay(draft, to_details(kind.convert(text, None, None))).details)
                require_writable(answered, repo)
            except (Refused, click.BadParameter) as error:
                say(str(error))
            else:
                draft = answered
                break
    return draft


def show_pull_request_steps(root: Path, path: Path, verb: str) -> None:
    """Print the git commands that turn a changed manifest into a pull request."""
    track, entry_id = path.parent.parent.name, path.parent.name
    git = "git" if root.resolve() == Path.cwd() else f"git -C {shlex.quote(str(root))}"
    show(
        "\nNext, open a pull request with that one file:\n\n"
        f"  {git} switch -c {shlex.quote(f'{verb.lower()}-{entry_id}')}\n"
        f"  {git} add {shlex.quote(str(path.relative_to(root)))}\n"
        f"  {git} commit -m {shlex.quote(f'{verb} {track}/{entry_id}')}\n"
        f"  {git} push -u origin HEAD\n\n"
        "The push prints the address at which to open it. A report appears there as a comment."
    )


def confirm_plan(steps: Iterable[str], *, dry_run: bool = False) -> None:
    show("This would:" if dry_run else "This will:")
    for number, step in enumerate(steps, 1):
        show(f"  {number}. {step}")
    if _on_terminal() and not dry_run:
        click.confirm("Go on?", default=True, abort=True, err=True)


def _completed(draft: Manifest, repo: str, dry_run: bool) -> Manifest:
    require_writable(draft, repo)
    if _on_terminal() and not dry_run:
        draft = _ask(draft, repo)
    report_problems(detail_warnings(draft))
    return draft


def _upload(draft: Manifest, files: Path, repo: str) -> Manifest:
    """Upload the files, unless the Hub already has them at the draft's commit. Return the manifest that pins them."""
    from advboard.pack.upload import upload_files

    source = upload_files(draft, files, repo, draft.source.hub)
    manifest = draft.replace(source=Source(hub=source))
    request = f", pull request {source.pull_request}" if source.pull_request else ""
    lead = "The files are in" if source != draft.source.hub else "Nothing new to upload:"
    show(f"{lead} {source.repo}{request}, commit {source.commit}.")
    return manifest


def _into_clone(draft: Manifest, files: Path, repo: str, root: Path, dry_run: bool) -> None:
    draft = _completed(draft, repo, dry_run)
    report_problems(board_warnings(root))
    path = entry_folder(root, draft.track, draft.id) / MANIFEST
    if dry_run:
        show(f"Would upload to {repo}/{hub_path(draft)}, as a Hub pull request:")
        for name, info in draft.files.items():
            show(f"  {name}  {info.size:,} bytes")
        show(f"Would write {path}. Nothing was uploaded or written.")
        return
    is_new = not (path.parent / RESULT).exists()
    _upload(draft, files, repo).write(path)
    show(f"Wrote {path}")
    show_pull_request_steps(root, path, "Add" if is_new else "Update")


def _onto_github(draft: Manifest, files: Path, repo: str, proposer: Proposer, dry_run: bool) -> None:
    if not draft.maintainers:
        draft = draft.replace(maintainers=(proposer.user,))
    proposer.require_maintainer(draft)
    draft = _completed(draft, repo, dry_run)
    size = f"{counted(len(draft.files), 'file')} ({sum(info.size for info in draft.files.values()):,} bytes)"
    upload = f"Publish {size} in {repo}/{hub_path(draft)}, as a Hub pull request, unless that has been done."
    confirm_plan([upload, *proposer.plan()], dry_run=dry_run)
    if dry_run:
        show("Nothing was uploaded or written.")
    else:
        show(proposer.propose(_upload(draft, files, repo), "Update" if proposer.on_board else "Add"))


def _repository(ctx: click.Context, param: click.Parameter, name: str | None) -> str | None:
    if name is not None and not re.fullmatch(r"[A-Za-z0-9][\w-]*/(?!\.\.?$)[\w.-]+", name, re.ASCII):
        raise click.BadParameter("give the leaderboard's GitHub repository as OWNER/REPO.")
    return name


def repository_option(name: str, text: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(name, "repository", metavar="OWNER/REPO", callback=_repository, help=text)


pull_request_option = repository_option(
    "--pull-request", "Open the pull request in this GitHub repository with the `gh` command. You then need no clone."
)


@click.command(cls=HeadedCommand)
@click.argument("folder", metavar="DIR", type=options.PATH)
@heading("Send the submission")
@click.option("--repo", required=True, metavar="OWNER/NAME", help="The leaderboard's dataset on the Hugging Face Hub.")
@pull_request_option
@click.option(
    "--dry-run", is_flag=True, help="Check the submission and say what would be done, but upload and write nothing."
)
@click.option("--update", is_flag=True, help="Replace your earlier entry that has the same id.")
@options.details_options(name_required=False)
@heading(GENERAL)
@options.suite_option
@options.root_option
@options.data_option
def submit(
    folder: Path,
    repo: str,
    repository: str | None,
    dry_run: bool,
    update: bool,
    details: Details,
    entry_id: str | None,
    suite_name: str | None,
    root: Path,
) -> None:
    """Upload a submission to the Hub, and prepare or open its pull request.

    Without --pull-request, the manifest is written into your clone of the leaderboard, for you to commit. It is safe to
    run this again: it opens no second pull request, on the Hub or on GitHub.
    """
    checked = check_submission(folder, root, suite_name)
    if checked.files is None:
        raise refusal("missing-file", f"{folder} holds no data files to upload. `advboard attack` makes them.")
    report_problems(refuse_if_any([*scripted_problems(checked.manifest), *checked.warnings]))
    packed = with_id(checked.manifest, entry_id)
    if repository:
        proposer = Proposer.find(repository, hub_path(packed))
        for earlier in (proposer.on_board, proposer.proposed):
            if earlier and not is_maintainer(proposer.user, earlier):
                raise id_taken(earlier, may_update=False)
        draft = draft_entry(packed, details, proposer.proposed or proposer.on_board, update=True)
        _onto_github(draft, checked.files, repo, proposer, dry_run)
    else:
        earlier = read_manifest(path) if ((path := root / hub_path(packed)) / MANIFEST).exists() else None
        _into_clone(draft_entry(packed, details, earlier, update=update), checked.files, repo, root, dry_run)
