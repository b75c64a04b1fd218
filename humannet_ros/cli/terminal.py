"""Messages and progress bars on standard error. Text is never interpreted as markup."""

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

console = Console(stderr=True, markup=False, emoji=False, highlight=False)


def escape_unprintable(text: str) -> str:
    """Replace control characters, which a terminal would interpret, by their escape sequences."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def print_message(message: str, *, style: str | None = None) -> None:
    """Print `message` without wrapping, so that paths in it can be copied."""
    # File and topic names may contain terminal escape sequences.
    console.print(
        "\n".join(map(escape_unprintable, message.split("\n"))), style=style, soft_wrap=True
    )


def create_progress_display() -> Progress:
    """Return a context in which `track` shows a progress bar, if standard error is a terminal."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
