"""What an integral must achieve, and the two ways in which it can fail."""

from exactbayes.errors import Error

WORST_ERROR = 1e-5
"""Noise in the integrand may keep quadrature from its target. Past this relative error it is refused."""


class Divergent(Error):
    """An infinite integral. Its mass piles up near `where`, along `axis` if there are several."""

    def __init__(self, where: float, axis: int | None = None) -> None:
        super().__init__(f"The integral is infinite: its mass does not die out towards {where:g}.")
        self.where, self.axis = where, axis

    def __reduce__(self) -> tuple[type["Divergent"], tuple[float, int | None]]:
        return type(self), (self.where, self.axis)


class Unresolved(Error):
    """An integral that could not be brought within its error target."""
