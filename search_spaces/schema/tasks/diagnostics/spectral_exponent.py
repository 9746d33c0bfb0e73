"""Settings of the spectral-exponent diagnostic, which adds cells and has no code of its own."""

from typing import Any

from search_spaces.schema.settings import ExtraCells, OneOrMore, Share


class SpectralExponentSettings(ExtraCells):
    """Adds cells that search the `spectral` optimizer, one for each exponent."""

    section = "optimizer"

    exponents: OneOrMore[Share] = (0.0, 0.25, 0.5, 0.75, 1.0)
    """Values of the optimizer's `p`."""

    def values(self) -> list[dict[str, Any]]:
        return [{"name": "spectral", "p": p} for p in self.exponents]
