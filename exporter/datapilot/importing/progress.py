"""Show how far a long piece of work is."""

from rich.console import Console
from rich.progress import Progress


def progress_bar() -> Progress:
    """Drawn on a terminal only, and gone when done."""
    console = Console(stderr=True)
    if not console.is_terminal:
        # Some releases of Rich end even a disabled bar with a blank line, unless the console is interactive.
        console.is_interactive = True
    return Progress(console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False)
