import os
import sys
from functools import cached_property
from importlib.metadata import EntryPoint
from typing import Any

import click
from click.shell_completion import CompletionItem

from gridcontainer import plugins
from gridcontainer.cli._support import BadInput, Failure, url_option
from gridcontainer.client import BadFile
from gridcontainer.home import HomeError
from gridcontainer.settings import SettingsError
from gridcontainer.soap import Fault, InvalidRequest
from gridinput.text import has_ascii_paths, python_for_paths

_INTERRUPTED = 130


class _Verbs(click.Group):
    @cached_property
    def _installed(self) -> dict[str, EntryPoint]:
        return plugins.installed("verbs")

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        if has_ascii_paths():  # No path could have an accent, and only a new start changes that.
            os.execv(sys.executable, [*python_for_paths(), *sys.orig_argv[1:]])
        return super().__call__(*arguments, **named)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(self._installed)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        entry = self._installed.get(cmd_name)
        return entry.load() if entry else None

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        """Without each verb's help, to get which click would import them all."""
        verbs = [CompletionItem(name) for name in self.list_commands(ctx) if name.startswith(incomplete)]
        return verbs + click.Command.shell_complete(self, ctx, incomplete)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (BadFile, SettingsError) as error:
            raise BadInput(str(error)) from None
        except InvalidRequest as error:
            raise BadInput(f"gridcontainer: {error}") from None
        except BrokenPipeError:
            raise  # click ends quietly on this.
        except (Fault, HomeError, OSError) as error:
            raise Failure(str(error)) from None
        except KeyboardInterrupt:
            ctx.exit(_INTERRUPTED)


@click.group("gridcontainer", cls=_Verbs, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="gridcontainer")
@url_option
def main(url: str | None) -> None:
    """Grid services, with a Condor pool inside. State lives in $GRIDCONTAINER_HOME."""
