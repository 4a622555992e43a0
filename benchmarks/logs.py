"""Seeded prediction logs of any shape, written once into benchmarks/data."""

import hashlib
import uuid
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

DATA = Path(__file__).with_name("data")
_NAMES = {
    "text": lambda number: f"class_{number}",
    "long": lambda number: f"{number} " + "electronics/computers/accessories/" * 3,
    "uuid": lambda number: str(uuid.uuid5(uuid.NAMESPACE_OID, str(number))),
    "integer": int,
    "boolean": bool,
}


@dataclass(frozen=True)
class Log:
    """Every model answers the same examples: 80% copy the truth, and the rest guess at random."""

    rows: int
    models: int = 20
    runs: int = 5
    classes: int = 10
    labels: str = "text"
    shuffled: bool = True
    # polars, pyarrow, duckdb or plain (Parquet); csv or jsonl; or frame, pandas, arrow or numpy.
    form: str = "polars"
    row_group: int | None = None
    files: int = 1
    nulls: float = 0
    # The number of values of each slice column.
    slices: tuple[int, ...] = ()
    # Any of: id, text_id, score, weight, time, padding (16 more columns), wide, truth, lists.
    extras: tuple[str, ...] = ()
    seed: int = 0

    @property
    def by(self) -> list[str]:
        return [f"slice{place}" for place in range(len(self.slices))]

    @property
    def keys(self) -> list[str]:
        return ["model", "run", *self.by]

    @property
    def folder(self) -> Path:
        return DATA / hashlib.sha256(repr(self).encode()).hexdigest()[:12]

    @property
    def truth(self) -> str:
        return str(self.folder / "_truth.parquet")

    def frame(self) -> pl.DataFrame:
        rng, examples = np.random.default_rng(self.seed), self.rows // self.models
        row = rng.permutation(self.rows) if self.shuffled else np.arange(self.rows)
        model, example = np.divmod(row, examples)
        truth = rng.integers(0, self.classes, examples, np.int32)[example]
        guess = rng.integers(0, self.classes, self.rows, np.int32)
        predicted = np.where(rng.random(self.rows) < 0.8, truth, guess)
        names = pl.Series([_NAMES[self.labels](number) for number in range(self.classes)])
        days = [str(date(2026, 1, 1) + timedelta(day)) for day in range(self.runs)]
        columns: dict[str, Any] = {
            "model": pl.Series([f"model_{number}" for number in range(self.models)]).gather(model),
            "run": pl.Series(days).gather(example * self.runs // examples),
            "y_true": names.gather(truth),
            "y_pred": names.gather(predicted),
        }
        for name in ("y_true", "y_pred") if self.nulls else ():
            columns[name] = columns[name].set(pl.Series(rng.random(self.rows) < self.nulls), None)
        for name, size in zip(self.by, self.slices, strict=True):
            values = pl.Series([f"value_{number}" for number in range(size)])
            columns[name] = values.gather(rng.integers(0, size, examples)[example])
        return self._with_extras(pl.DataFrame(columns), example, predicted, rng)

    def _with_extras(
        self, log: pl.DataFrame, example: Any, predicted: Any, rng: np.random.Generator
    ) -> pl.DataFrame:
        if {"id", "text_id", "wide", "truth"} & set(self.extras):
            log = log.with_columns(id=example)
        if "text_id" in self.extras:
            log = log.with_columns(id=pl.format("example-{}", pl.col("id").hash(0)))
        if "score" in self.extras:
            log = log.with_columns(score=1 / (1 + np.exp(rng.normal(1 - 2.0 * predicted, 1))))
        if "weight" in self.extras:
            log = log.with_columns(weight=rng.random(self.rows))
        if "time" in self.extras:
            seconds = pl.duration(seconds=pl.Series(rng.integers(0, 86_400, self.rows)))
            log = log.with_columns(time=pl.col("run").str.to_datetime() + seconds).drop("run")
        if "padding" in self.extras:
            log = log.with_columns(**{f"x{i}": rng.integers(0, 9999, self.rows) for i in range(16)})
        if "lists" in self.extras:
            log = log.with_columns(
                pl.concat_list(name, pl.col(name).shift(1, fill_value="class_0")).list.unique()
                for name in ("y_true", "y_pred")
            )
        if "wide" in self.extras:
            log = log.pivot("model", index=["run", "id", "y_true"], values="y_pred").drop("id")
        return log

    def source(self) -> Any:
        """A table in memory, or the path or glob of its files."""
        if self.form in _IN_MEMORY:
            return _IN_MEMORY[self.form](self.frame())
        ending = self.form if self.form in ("csv", "jsonl") else "parquet"
        if not (self.folder / "_done").exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            log = self.frame()
            if "truth" in self.extras:
                log.select("id", "y_true").unique("id", maintain_order=True).write_parquet(
                    self.truth
                )
                log = log.drop("y_true")
            for number, part in enumerate(log.iter_slices(-(-log.height // self.files))):
                self._write(part, str(self.folder / f"part{number}.{ending}"))
            (self.folder / "_done").touch()
        return str(self.folder / f"part{'*' if self.files > 1 else 0}.{ending}")

    def _write(self, log: pl.DataFrame, path: str) -> None:
        import duckdb
        import pyarrow.parquet as pq

        if self.form == "polars":
            log.write_parquet(path, row_group_size=self.row_group)
        elif self.form == "duckdb":
            duckdb.from_arrow(log.to_arrow()).write_parquet(path)
        elif self.form in ("pyarrow", "plain"):
            pq.write_table(
                log.to_arrow(), path, self.row_group, use_dictionary=self.form != "plain"
            )
        else:
            (log.write_csv if self.form == "csv" else log.write_ndjson)(path)


_IN_MEMORY: dict[str, Any] = {
    "frame": lambda log: log,
    "pandas": pl.DataFrame.to_pandas,
    "arrow": pl.DataFrame.to_arrow,
    "numpy": lambda log: {name: log[name].to_numpy() for name in ("y_true", "y_pred")},
}
