"""The `gridcontainer` command. Verbs come from the entry points `gridcontainer.verbs`. Private."""

from gridcontainer.cli._main import main
from gridcontainer.cli._support import BadInput, Failure, SettingOption, json_option, printable, with_client

__all__ = ["BadInput", "Failure", "SettingOption", "json_option", "main", "printable", "with_client"]
