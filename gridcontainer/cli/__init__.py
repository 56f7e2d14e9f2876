"""The `gridcontainer` command. Verbs come from the entry points `gridcontainer.verbs`. Private."""

from gridcontainer.cli._main import main
from gridcontainer.cli._support import (
    BadInput,
    Failure,
    SettingOption,
    chosen_url,
    json_option,
    mention_warnings,
    printable,
    table,
    url_option,
    with_client,
)

__all__ = [
    "BadInput",
    "Failure",
    "SettingOption",
    "chosen_url",
    "json_option",
    "main",
    "mention_warnings",
    "printable",
    "table",
    "url_option",
    "with_client",
]
