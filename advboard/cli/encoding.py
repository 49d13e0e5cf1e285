"""The option --encoding, for commands that read a user's tables."""

import click

from validator.io.decoding import ENCODING


def _use_encoding(ctx: click.Context, param: click.Parameter, name: str) -> None:
    try:
        b"a".decode(name, "replace")
    except (LookupError, ValueError):
        raise click.BadParameter(
            f"{name!r} is not the name of an encoding. Give one such as cp1251, shift_jis or gbk."
        ) from None
    token = ENCODING.set(name)
    ctx.find_root().call_on_close(lambda: ENCODING.reset(token))


encoding_option = click.option(
    "--encoding",
    metavar="NAME",
    default="utf-8",
    expose_value=False,
    callback=_use_encoding,
    help="The encoding of the files that have no byte-order mark, such as cp1252. Default: UTF-8.",
)
