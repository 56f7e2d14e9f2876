"""Verbs, options and arguments."""

import click

from gridcontainer.cli import main


def facts(command=main, name="gridcontainer"):
    yield name
    context, place = click.Context(command), 0
    for parameter in command.params:
        if isinstance(parameter, click.Argument):
            place += 1
            spellings = [f"<{place}>"]
        else:
            value = "" if parameter.is_flag or parameter.count else "="
            spellings = [option + value for option in (*parameter.opts, *parameter.secondary_opts)]
        yield from (f"{name} {spelling}" for spelling in spellings)
        if parameter.required:
            yield f"{name} needs {spellings[0]}"
        if parameter.multiple or parameter.nargs == -1:
            yield f"{name} {spellings[0]} repeats"
        yield from (f"{name} {spellings[0]} may be {one}" for one in getattr(parameter.type, "choices", ()))
    if isinstance(command, click.Group):
        for verb in command.list_commands(context):
            yield from facts(command.get_command(context, verb), f"{name} {verb}")
