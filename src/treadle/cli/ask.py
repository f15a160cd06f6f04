"""`treadle [QUESTION]`: its options and help. The work is in `session`, which --help never loads."""

from __future__ import annotations

from typing import Any

import click

from treadle.cli.commands import SUBCOMMANDS
from treadle.cli.options import agent_options
from treadle.cli.shell_completion import complete_chats


class _WithSubcommands(click.Command):
    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, _, summary) in SUBCOMMANDS.items()])
        formatter.write_paragraph()
        formatter.write_text(
            "Exit codes: 0 answered, 1 error, 2 wrong usage, 3 waiting for approval, 4 reached a limit, "
            "5 no answer, 6 blocked, 130 interrupted."
        )


@click.command(cls=_WithSubcommands)
@click.argument("words", nargs=-1, metavar="[QUESTION | COMMAND]")
@agent_options
@click.option("-c", "--continue", "latest", is_flag=True, help="Continue this directory's last chat.")
@click.option("--chat", "name", metavar="NAME", shell_complete=complete_chats, help="Use this saved chat.")
@click.option("--resume", is_flag=True, help="Go on with a run that stopped early.")
@click.option("--approve", metavar="ID", multiple=True, help="Allow a call that is waiting, and go on.")
@click.option("--rest", is_flag=True, help="With --approve: also its script's other calls to that tool.")
@click.option("--deny", metavar="ID", multiple=True, help="Refuse a call that is waiting, and go on.")
@click.option("--reason", metavar="TEXT", default="", help="What to tell the model, with --deny.")
@click.option("--answer", metavar="JSON", help="The answer to a tool's question, with --approve.")
@click.option("-i", "--interactive", is_flag=True, help="Chat, even after a question or on piped lines.")
@click.option("--encoding", metavar="NAME", help="That of piped text and @ files, if it is not Unicode.")
@click.option("--no-save", "save", flag_value=False, default=True, help="Keep no record of this run.")
@click.option("--no-briefing", "brief", flag_value=False, default=True, help="Load no AGENTS.md or skills.")
@click.option("--json", "as_json", is_flag=True, help="Print events as JSON Lines.")
@click.version_option(package_name="treadle", message="treadle %(version)s")
@click.pass_context
def command(ctx: click.Context, /, **options: Any) -> None:
    """Ask a model that can use tools. With no question, open a chat.

    \b
      treadle "What is 48213 times 977?"
      git diff | treadle "Write a commit message"
      treadle --tools files,shell "Fix the typo in @README.md"
    """
    from treadle.cli.start import start

    ctx.exit(start(**options))
