"""The one exception that the library raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches


class Error(ValueError):
    """A refusal. Its message names the cause and the way out."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to a misspelt one, or nothing."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = get_close_matches(name.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]}?" if nearest else ""
