"""Arguments and options that several verbs take."""

import re

import click

from gridcondor.classad import ClassAdSyntaxError, parse_expr

JOB_ID_PATTERN = re.compile(r"[0-9]{1,10}(\.[0-9]{1,10})?")


def checked_job_id(text: str) -> str:
    if not JOB_ID_PATTERN.fullmatch(text):
        raise ValueError(f"{text!r} is not a job id such as 12 or 12.3")
    return ".".join(str(int(part)) for part in text.split("."))


def _checked_constraint(text: str) -> str:
    try:
        return str(parse_expr(text))
    except ClassAdSyntaxError as error:
        raise ValueError(f"{error.cause}, at column {error.column}") from None


job_ids_argument = click.argument("ids", metavar="[ID]...", nargs=-1, type=checked_job_id)
required_job_ids_argument = click.argument(
    "ids", metavar="ID...", nargs=-1, required=True, type=checked_job_id
)
constraint_option = click.option(
    "--constraint", metavar="EXPR", type=_checked_constraint, help="Only those for which this is true."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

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
