"""Arguments and options that several verbs take."""

import functools
import re
from collections.abc import Callable
from typing import Any, TypeVar

import click

from gridcondor.classad import ClassAdSyntaxError, parse_expr
from gridcondor.cli._completing import job_ids
from gridcondor.client.jobs import checked_job_id
from gridcontainer.cli import files, with_client
from gridcontainer.client import Client
from gridcontainer.limits import take_limits_of

Verb = TypeVar("Verb", bound=Callable[..., Any])


def assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not name.strip():
        raise ValueError(f"{text!r} is not NAME=VALUE")
    return name, value


def job_file_options(verb: Verb) -> Verb:
    parameters = (
        click.argument("file", shell_complete=files),
        click.argument("variables", metavar="[NAME=VALUE]...", nargs=-1, type=assignment),
        click.option(
            "--set",
            "overrides",
            metavar="NAME=VALUE",
            multiple=True,
            type=assignment,
            help="Override what the file sets. May be repeated.",
        ),
        click.option("--fit", is_flag=True, help="Cut requests and requirements down to what this pool has."),
        click.option(
            "--spool/--no-spool",
            default=None,
            help="Send the inputs to the container. Default: only with --url.",
        ),
        click.option("--force", is_flag=True, help="For a DAG: set its rescue files aside, and run it all."),
        click.option(
            "--knob",
            "knobs",
            metavar="NAME=VALUE",
            multiple=True,
            type=assignment,
            help="For a DAG: a setting such as DAGMAN_MAX_JOBS_SUBMITTED=10. May be repeated.",
        ),
        click.option(
            "--upload",
            "uploads",
            metavar="PATH",
            shell_complete=files,
            multiple=True,
            help="For a DAG that is spooled: one more file or folder to send. May be repeated.",
        ),
    )
    for parameter in reversed(parameters):
        verb = parameter(verb)
    return verb


def refuse_dag_options(file: str, kind: str = "a submit file", **given: object) -> None:
    if names := [name for name, value in given.items() if value]:
        raise click.UsageError(f"--{names[0]} is for DAGs, and {file} is {kind}")


def _checked_constraint(text: str) -> str:
    try:
        return str(parse_expr(text))
    except ClassAdSyntaxError as error:
        raise ValueError(f"{error.cause}, at column {error.column}") from None


job_ids_argument = click.argument(
    "ids", metavar="[ID]...", nargs=-1, type=checked_job_id, shell_complete=job_ids
)
required_job_ids_argument = click.argument(
    "ids", metavar="ID...", nargs=-1, required=True, type=checked_job_id, shell_complete=job_ids
)
constraint_option = click.option(
    "--constraint", metavar="EXPR", type=_checked_constraint, help="Only those for which this is true."
)

# For verbs whose arguments are expressions, which may start with a minus sign.
EXPRESSION_ARGUMENTS = {"ignore_unknown_options": True, "help_option_names": ["--help"]}


def refuse_unknown_options(words: tuple[str, ...]) -> None:
    for word in words:
        if word == "-h":
            context = click.get_current_context()
            click.echo(context.get_help())
            context.exit()
        if re.match(r"--[A-Za-z]", word):
            raise click.NoSuchOption(word)


def talking_to(service: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """`with_client`, and an option that names a private service to use in place of the pool's."""
    variable = f"GRIDCONTAINER_{service.upper()}"
    option = click.option(
        f"--{service.lower()}",
        "private",
        metavar="NAME",
        envvar=variable,
        help=f"A private one, from `gridcontainer private`. Default: ${variable}.",
    )

    def decorate(verb: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(verb)
        def aimed(client: Client, private: str | None, **options: Any) -> Any:
            take_limits_of(client.home)
            if private:
                client.aliases[service] = private
            return verb(client, **options)

        return with_client(option(aimed))

    return decorate
