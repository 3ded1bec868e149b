"""Numbers as people write them: 1/3, 80%, 1,000.50, 1.000,50, −5, (5), €5."""

from typing import NamedTuple

import polars as pl

_UNSIGNED = r"[\d.,' ]*\d[.,]?(?:[eE][+-]?\d+)?"
_NUMBER = (
    rf"^(?<open>\()?(?<sign>[+-])? ?(?<digits>{_UNSIGNED})(?: ?/ ?(?<divisor>\d+))? ?(?<percent>%)?"
    r"(?<minus>-)? ?(?<close>\))?$"
)
_CURRENCY = r"\p{Sc}"


def _grouped(decimal: str, thousands: str) -> str:
    threes = rf"[1-9]\d{{0,2}}(?:[{thousands}' ]\d{{3}})+"
    lakhs = rf"[1-9]\d?(?:[{thousands}]\d\d)+[{thousands}]\d{{3}}"
    fraction = rf"(?:[{decimal}]\d*)?"
    return rf"^(?:\d*{fraction}(?:[eE][+-]?\d+)?|(?:{threes}|{lakhs}){fraction})$"


class Readings(NamedTuple):
    """What each cell is worth with a decimal point, and with a decimal comma. Null where it cannot be read so."""

    point: pl.Series
    comma: pl.Series

    def marks(self) -> set[str]:
        """The decimal marks that some cell cannot do without."""
        needs = {".": self.point.is_not_null() & self.comma.is_null()}
        needs[","] = self.comma.is_not_null() & self.point.is_null()
        return {mark for mark, cells in needs.items() if cells.any()}

    def doubtful(self) -> pl.Series:
        return (self.point != self.comma).fill_null(False)

    def values(self, decimal: str) -> pl.Series:
        return self.point.fill_null(self.comma) if decimal == "." else self.comma.fill_null(self.point)


def read_numbers(cells: pl.Series) -> Readings:
    text = pl.first().str.normalize("NFKC").str.replace_many({"−": "-", "–": "-", "⁄": "/", "’": "'"})
    if cells.str.extract(_CURRENCY, 0).drop_nulls().n_unique() == 1:  # amounts in two currencies do not add up
        text = text.str.replace(_CURRENCY, "")
    parts = cells.to_frame().select(text.str.strip_chars().str.extract_groups(_NUMBER).struct.unnest())

    bracket = pl.col("open").is_not_null()
    signs = bracket.cast(pl.Int8) + pl.col("sign").eq_missing("-") + pl.col("minus").is_not_null()
    divisor = pl.col("divisor").cast(pl.Float64).fill_null(1) * pl.when(pl.col("percent").is_null()).then(1).otherwise(
        100
    )
    sound = (bracket == pl.col("close").is_not_null()) & (signs < 2)
    sound &= pl.col("divisor").is_null() | ~pl.col("digits").str.contains(r"\d \d")  # 1 100/3 may be a mixed number

    def reading(decimal: str, thousands: str) -> pl.Expr:
        digits = pl.col("digits").str.replace_many({thousands: "", "'": "", " ": "", decimal: "."})
        value = digits.cast(pl.Float64, strict=False) * (1 - 2 * signs) / divisor
        return pl.when(sound & pl.col("digits").str.contains(_grouped(decimal, thousands))).then(value).alias(decimal)

    return Readings(*parts.select(reading(".", ","), reading(",", ".")))
