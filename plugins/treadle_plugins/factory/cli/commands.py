"""`treadle factory`, `pause`, `resume`, `status` and `gc`. `treadle --help` loads this, so it is light."""

from typing import Annotated

import typer

MOST_FINISHED = 50


def factory(
    slots: Annotated[int | None, typer.Option(min=1, metavar="N", help="How many attempts at once.")] = None,
    until_idle: Annotated[
        bool, typer.Option("--until-idle", help="Exit when nothing more can move.")
    ] = False,
) -> None:
    """Work through the queue: give each task to an agent, and merge what passes the gate."""
    import anyio

    from treadle_plugins.factory.cli.session import opened_database

    with opened_database() as database:
        from treadle_plugins.factory.cli.foreground import run_in_foreground

        raise typer.Exit(anyio.run(run_in_foreground, database, slots, until_idle))


def pause() -> None:
    """Have the factory start nothing new. Work under way ends and merges."""
    from treadle_plugins.factory.cli.session import operate

    operate(lambda commands: commands.pause())
    print("Paused. Work under way will end, and nothing new starts until `treadle resume`.")


def resume() -> None:
    """Let the factory go on after a pause."""
    from treadle_plugins.factory.cli.session import operate

    operate(lambda commands: commands.resume())
    print("Resumed.")


def status(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Only these tasks.")] = None,
    state: Annotated[
        list[str] | None, typer.Option("--state", metavar="STATE", help="Only in this state. Repeatable.")
    ] = None,
    label: Annotated[
        list[str] | None, typer.Option("--label", metavar="LABEL", help="Only with this label. Repeatable.")
    ] = None,
    needs_person: Annotated[bool, typer.Option("--needs-person", help="Only what waits for you.")] = False,
    everything: Annotated[bool, typer.Option("--all", help="List finished tasks however old.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a list of objects, oldest first.")] = False,
) -> None:
    """Show what needs a person, and then each other task's state and why it waits."""
    import json
    import time

    from treadle_plugins.factory.cli.session import opened_database

    with opened_database() as database, database.reading() as db:
        from treadle_plugins.factory.cli.listing import listing
        from treadle_plugins.factory.operator import reports

        wanted = reports.Filter(
            ids=ids or (), states=state or (), labels=label or (), needs_person=needs_person
        )
        found = reports.status(db, time.time(), wanted, None if everything or as_json else MOST_FINISHED)
    print(json.dumps(found.tasks) if as_json else listing(found, is_filtered=wanted != reports.Filter()))


def gc(dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False) -> None:
    """Reclaim the refs, conversations and jobs of finished tasks. Work that has not landed stays."""
    from treadle_plugins.factory.cli.session import operate

    found = operate(lambda commands: commands.gc(dry_run=dry_run))
    verb = "Would delete" if dry_run else "Deleted"
    for ref in found.refs:
        print(f"{verb} {ref}")
    for ref in found.kept:
        print(f"Kept {ref}: it has work that has not landed.")
    print(f"{verb} {len(found.refs)} refs, {len(found.conversations)} conversations and {found.jobs} jobs.")
