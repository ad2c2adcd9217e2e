"""Reads a series' history, from the stored extremes where they are fine enough."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from models.outputs import DISPLACEMENT, Quantity
from streams.block import SECOND_NS
from twin.results import Series
from twin.store import parts
from twin.store.history import STORED_WIDTHS_S, Extremes, SeriesHistory, extremes_key, is_wind, whole_buckets
from twin.store.part_tables import PartTables

_LONGEST_DETAIL_NS = 2 * 3600 * SECOND_NS  # a longer history comes from the stored extremes


class HistoryReader(PartTables):
    def history(
        self,
        series: Series,
        start_ns: int,
        end_ns: int,
        buckets: int = 1000,
        quantity: Quantity = DISPLACEMENT,
    ) -> SeriesHistory:
        """Returns a series' extremes in at most about `buckets` buckets of time.

        For the wind, give `Series(anemometer, "speed")` and no quantity.
        """
        width_ns = max(1, -(-(end_ns - start_ns) // buckets))  # rounded up
        if width_ns < STORED_WIDTHS_S[0] * SECOND_NS and end_ns - start_ns <= _LONGEST_DETAIL_NS:
            rows = self.extremes([series], start_ns, end_ns, quantity, widest_s=0)[series]
            if len(rows.time_ns):  # retention may have left only the extremes
                return SeriesHistory.of(rows.time_ns, rows.low, rows.high, rows.std, width_ns)
        fitting_s = [width_s for width_s in STORED_WIDTHS_S if width_s * SECOND_NS <= width_ns]
        stored_s = max(fitting_s, default=STORED_WIDTHS_S[0])
        width_ns += -width_ns % (stored_s * SECOND_NS)  # up to a whole number of stored buckets
        rows = self.extremes([series], start_ns, end_ns, quantity, stored_s)[series]
        return SeriesHistory.of(rows.time_ns, rows.low, rows.high, rows.std, width_ns)

    def extremes(
        self,
        series: Sequence[Series],
        start_ns: int,
        end_ns: int,
        quantity: Quantity = DISPLACEMENT,
        widest_s: int = STORED_WIDTHS_S[-1],
    ) -> dict[Series, Extremes]:
        """Returns few rows that hold each series' lowest and highest value in a range, and none from outside.

        They are the stored buckets of up to `widest_s` that lie wholly inside it, and single values for the
        rest. The series must be all anemometers, or none.
        """
        pieces: dict[Series, list[Extremes]] = {one: [] for one in series}
        cover = list(whole_buckets(start_ns, end_ns, widest_s)) if series else []
        if buckets := [part for part in cover if part[0]]:
            for one, piece in self._unstored_values(series, quantity, buckets[0][1], buckets[-1][2]):
                pieces[one].append(piece)
        query = (
            "SELECT start_ns, width_s * ?, low, high, std FROM extremes "
            "WHERE width_s = ? AND name = ? AND component = ? AND start_ns >= ? AND start_ns < ?"
        )
        for width_s, *period in cover:
            if not width_s:
                for one, piece in self._values(series, quantity, *period):
                    pieces[one].append(piece)
                continue
            with self.index.opened() as database:
                for one in series:
                    found = database.execute(
                        query, (SECOND_NS, width_s, *extremes_key(quantity, one), *period)
                    )
                    rows = np.array(found.fetchall(), "i8, i8, f8, f8, f8")
                    pieces[one].append(Extremes._make(rows[f"f{column}"] for column in range(5)))
        return {one: Extremes.joined(pieces[one]) for one in series}

    def _values(
        self, series: Sequence[Series], quantity: Quantity, start_ns: int, end_ns: int
    ) -> Iterator[tuple[Series, Extremes]]:
        """Yields every value of these series in a range."""
        kind: parts.Kind = "wind" if is_wind(quantity, series[0]) else quantity

        def wanted(rows: pl.LazyFrame) -> pl.LazyFrame:
            if kind == "wind":
                rows = rows.select(
                    "time", point="sensor", axis=pl.lit(series[0].axis), value="speed_m_s", std=0.0
                )
            else:
                columns = {stem: quantity.column(stem) for stem in ("value", "std")}
                rows = rows.select("time", "point", "axis", **columns)
            return rows.filter(pl.col("point").is_in([point for point, _ in series]))

        table = self._read(kind, start_ns, end_ns, wanted)
        for name, own in table.partition_by("point", "axis", as_dict=True).items():
            if name in series:
                value, std = own["value"].to_numpy(), own["std"].to_numpy()
                yield Series._make(name), Extremes.of_values(parts.stamps(own), value, std)

    def _unstored_values(
        self, series: Sequence[Series], quantity: Quantity, start_ns: int, end_ns: int
    ) -> Iterator[tuple[Series, Extremes]]:
        """Yields those values of a range that the stored extremes do not cover yet."""
        by_key = {extremes_key(quantity, one): one for one in series}
        for batch in self._unstored():
            for time_ns, keys, value, std in batch.near(start_ns, end_ns).signals():
                inside = (time_ns >= start_ns) & (time_ns < end_ns)
                for column, key in enumerate(keys):
                    if key in by_key:
                        piece = Extremes.of_values(
                            time_ns[inside], value[inside, column], std[inside, column]
                        )
                        yield by_key[key], piece
