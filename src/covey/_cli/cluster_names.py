"""The --name option of covey cluster and covey assign."""

from typing import Annotated

from typer import Option

from covey._utils.exceptions import InputError

Names = Annotated[
    list[str] | None, Option("--name", metavar="N=TEXT", help='Rename a cluster, as in 0="Big spenders".')
]


def parse_names(arguments: list[str] | None) -> dict[int, str]:
    """Parse the values of --name, each of the form N=TEXT."""
    names = {}
    for argument in arguments or ():
        label, _, name = argument.partition("=")
        if not (label.strip().isdecimal() and name):
            raise InputError(f"--name {argument!r} needs a label and a name, as in 0=Regulars.")
        names[int(label)] = name
    return names
