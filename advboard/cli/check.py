"""The command `advboard check`."""

from pathlib import Path

import click

from advboard.cli.options import PATH, data_option, json_option, root_option, suite_option
from advboard.cli.output import report_problems, show, show_json
from validator.tracks.checking import check_submission
from validator.wording import counted


@click.command()
@click.argument("folder", metavar="DIR", type=PATH)
@suite_option
@root_option
@data_option
@json_option
def check(folder: Path, suite_name: str | None, root: Path, as_json: bool) -> None:
    """Check a submission's manifest, hashes and bounds, as the leaderboard will."""
    checked = check_submission(folder, root, suite_name)
    if as_json:
        show_json({"ok": True, "problems": [], "warnings": [problem.to_json() for problem in checked.warnings]})
    else:
        report_problems(checked.warnings)
        what = counted(len(checked.manifest.files), "file") if checked.files else "the manifest"
        show(f"ok: {checked.manifest.track}/{checked.manifest.id}, {what} checked")
