"""The commands `advboard build` and `advboard serve`."""

from pathlib import Path

import click

from advboard.cli.options import FOLDER, PATH, root_option
from advboard.cli.output import progress_display, report_problems, say, show
from validator.errors import BoardFailure, Refused


@click.command()
@click.option("--out", type=PATH, help="The folder to write. Default: site, in the leaderboard's folder.")
@click.option("--site-url", metavar="URL", help="Where the site will be published. Default: site_url in mkdocs.yml.")
@click.option("--repo-url", metavar="URL", help="The leaderboard's repository. Default: repo_url in mkdocs.yml.")
@click.option(
    "--dataset", metavar="OWNER/NAME", help="The leaderboard's Hub dataset. Default: extra.dataset in mkdocs.yml."
)
@click.option("--strict", is_flag=True, expose_value=False, help="This has no effect, because every build is strict.")
@root_option
def build(out: Path | None, site_url: str | None, repo_url: str | None, dataset: str | None, root: Path) -> None:
    """Build the static site from the stored records.

    A malformed record or a broken link fails the build, and leaves the last site as it was. Files that you added to
    the site's folder, such as CNAME, are kept.
    """
    from leaderboard.site.build import build_site

    out = out or root / "site"
    with progress_display() as progress:
        report_problems(build_site(root, out, progress, site_url=site_url, repo_url=repo_url, dataset=dataset))
    show(f"Built the site. Open {(out / 'index.html').resolve().as_uri()}")


@click.command()
@click.argument("previewed", metavar="[DIR]...", type=FOLDER, nargs=-1)
@click.option("--host", default="127.0.0.1", help="The address to listen on. Default: 127.0.0.1.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    help="The port to listen on, or 0 for any free port. Default: 8000.",
)
@root_option
def serve(previewed: tuple[Path, ...], host: str, port: int, root: Path) -> None:
    """Show the site in your browser, from a local server.

    When you reload a page, the site is built again if the leaderboard has changed. Each DIR is a folder that you have
    packed and scored. It is shown as if it had been merged.

    Unlike `build`, this also shows sample images that may not be redistributed.
    """
    from leaderboard.site.build import build_site
    from leaderboard.site.serve import preview

    cli = click.get_current_context().find_root().command

    def build_into(folder: Path) -> None:
        try:
            with progress_display() as progress:
                report_problems(build_site(root, folder, progress, cli=cli, preview=True, previewed=previewed))
        except (Refused, BoardFailure, OSError) as error:
            if not folder.exists():
                raise
            say(f"The build failed, so the last good site is served.\n{error}")

    with preview(root, host, port, build_into, previewed) as server:
        show(f"Serving http://{host}:{server.server_port}/ (Ctrl-C stops it)")
        try:
            server.serve_forever()
        except KeyboardInterrupt:
            say("Stopped.")
