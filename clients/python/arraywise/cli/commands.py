"""Commands whose help has sections, and whose flags depend on the plugin that they run."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from arraywise.cli.schema_flags import flags_of

if TYPE_CHECKING:
    from arraywise.session import Session

_SESSION = "arraywise.session"
_PLUGIN_FLAGS = "arraywise.flags"
_HELP_PROBLEM = "arraywise.help_problem"


def open_session(ctx: click.Context, server: str | None) -> "Session":
    """The command's one session: with the server if there is one, else embedded."""
    if _SESSION not in ctx.meta:
        if server:
            from arraywise.remote import connect

            ctx.meta[_SESSION] = ctx.find_root().with_resource(connect(server))
        else:
            from arraywise.embedded import default_session

            ctx.meta[_SESSION] = default_session
    session: Session = ctx.meta[_SESSION]
    return session


def write_sections(
    params: Iterable[click.Parameter], ctx: click.Context, formatter: click.HelpFormatter
) -> None:
    sections: dict[str, list[tuple[str, str]]] = {}
    for param in params:
        if isinstance(param, click.Option) and (record := param.get_help_record(ctx)):
            sections.setdefault(getattr(param, "section", "Options"), []).append(record)
    for heading, records in sections.items():
        with formatter.section(heading):
            formatter.write_dl(records)


class SectionedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        write_sections(self.get_params(ctx), ctx, formatter)


class PluginCommand(SectionedCommand):
    """Adds the flags of a plugin or tool, as the session describes it.

    That is the one named `plugin`, else by --method, else by the first argument.
    """

    def __init__(self, *args: Any, task: str, plugin: str = "", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.task = task
        self.plugin = plugin

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        own = super().get_params(ctx)
        shared = [param for param in own if hasattr(param, "section")]
        first = [param for param in own if param not in shared]
        return [*first, *ctx.meta.get(_PLUGIN_FLAGS, ()), *shared]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        from arraywise_core.errors import ArraywiseError

        wants_help = not set(ctx.help_option_names).isdisjoint(args)
        try:
            if not ctx.resilient_parsing:
                ctx.meta[_PLUGIN_FLAGS] = self._plugin_flags(ctx, args)
        except ArraywiseError as error:
            if not wants_help:
                raise
            ctx.meta[_HELP_PROBLEM] = f"The method's own options cannot be shown: {error}"
        return super().parse_args(ctx, args)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        if problem := ctx.meta.get(_HELP_PROBLEM):
            formatter.write_paragraph()
            formatter.write_text(problem)
        super().format_epilog(ctx, formatter)

    def _plugin_flags(self, ctx: click.Context, args: list[str]) -> list[click.Option]:
        # A lenient first pass, to learn which server and which plugin to ask.
        first_pass = click.Command(self.name, params=list(self._options), add_help_option=False)
        seen = first_pass.make_context(
            self.name,
            list(args),
            resilient_parsing=True,
            ignore_unknown_options=True,
            allow_extra_args=True,
        )
        return self.flags_for(ctx, seen)

    @property
    def _options(self) -> list[click.Option]:
        return [param for param in self.params if isinstance(param, click.Option)]

    def taken_flags(self, ctx: click.Context) -> list[str]:
        return [flag for option in self._options for flag in option.opts] + ctx.help_option_names

    def flags_for(self, ctx: click.Context, seen: click.Context) -> list[click.Option]:
        """`seen` has the values of the command's own flags."""
        from arraywise_core.errors import InputError

        default = next((one.default for one in self._options if one.name == "method"), None)
        arguments = (arg for arg in seen.args if not arg.startswith("-"))
        name = self.plugin or seen.params.get("method") or default or next(arguments, None)
        if name is None:
            return []
        session = open_session(ctx, seen.params.get("server"))
        described = session.describe(seen.params.get("timeout"))
        usable = {i.name: i for i in described if i.task == self.task and not i.problem}
        if name not in usable:
            noun = "tool" if self.task == "tool" else f"{self.name} method"
            problems = [i.problem for i in described if i.name == name and i.problem]
            raise InputError(
                f"there is no {noun} {name!r}; the choices are: {', '.join(usable)}"
                + "".join(f". A plugin of that name did not load: {p}" for p in problems),
                "method",
            )
        return flags_of(usable[str(name)].schema, f"Options of {name}", self.taken_flags(ctx))
