"""The verb `completion`."""

import click
from click.shell_completion import get_completion_class

_PROGRAM = "gridcontainer"


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that makes Tab complete this command.

    \b
    bash, in ~/.bashrc:    eval "$(gridcontainer completion bash)"
    zsh, after compinit:   eval "$(gridcontainer completion zsh)"
    fish, in config.fish:  gridcontainer completion fish | source
    """
    script = get_completion_class(shell)
    assert script
    click.echo(script(context.find_root().command, {}, _PROGRAM, f"_{_PROGRAM.upper()}_COMPLETE").source())
