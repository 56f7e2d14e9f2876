"""The `gridcontainer` command. Verbs come from the entry points `gridcontainer.verbs`. Private."""

from gridcontainer.cli._completing import MOST_OFFERED, Offer, files, live, service_names
from gridcontainer.cli._main import main
from gridcontainer.cli._support import (
    BadInput,
    Failure,
    SettingOption,
    chosen_url,
    is_terminal,
    json_option,
    mention_warnings,
    printable,
    table,
    url_option,
    with_client,
)

__all__ = [
    "MOST_OFFERED",
    "BadInput",
    "Failure",
    "Offer",
    "SettingOption",
    "chosen_url",
    "files",
    "is_terminal",
    "json_option",
    "live",
    "main",
    "mention_warnings",
    "printable",
    "service_names",
    "table",
    "url_option",
    "with_client",
]
