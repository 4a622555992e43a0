"""Open a history without blocking anyone, and change it all at once or not at all."""

import json
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from batcheval.arrays.scratch import Scratch, removing
from batcheval.errors import InputError, printable, reason
from batcheval.history.store.sharing import copy_privately
from batcheval.history.store.sharing import locked as locked
from batcheval.logs.values.predicate import OFFLINE, literal, registered

FORMAT = 2
# What makes each earlier format into the next one. Any of them can be read as it is.
_MIGRATIONS = {
    1: """
        ALTER TABLE _store.logs ADD COLUMN marks VARCHAR;
        CREATE TABLE _store.witnesses (log UINTEGER, model VARCHAR, run VARCHAR, digest BIGINT);
        DROP TABLE _store.classes;
        DROP TABLE _store.slice_summary;
        DROP TABLE _store.slice_classes;
        DROP TABLE _store.weekly;
        DROP TABLE _store.monthly;
        DELETE FROM _store.truth_checksums;
        DELETE FROM _store.facts WHERE name = 'truth';
    """,
}
# READ_ONLY guards only the database, and the first of these still allows the files beside it.
# The history stays readable because it is open already.
_QUERY_SETTINGS = """
    SET enable_external_access = false;
    SET disabled_filesystems = 'LocalFileSystem';
    SET TimeZone = 'UTC';
    SET lock_configuration = true;
"""


class Store:
    """A connection to a history's tables. A commit writes `facts` as they then are."""

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self.connection = connection
        self.facts: dict[str, Any] = {
            name: json.loads(value) for name, value in self.rows("FROM _store.facts")
        }

    def rows(self, query: str) -> list[Any]:
        return self.connection.execute(query).fetchall()

    def frame(self, query: str) -> pl.DataFrame:
        return pl.DataFrame(self.connection.sql(query))

    def run(self, statement: str, **tables: pl.DataFrame) -> None:
        """Users' values reach SQL as tables, never as part of a statement."""
        with ExitStack() as stack:
            for name, table in tables.items():
                stack.enter_context(registered(self.connection, name, table))
            self.connection.execute(statement)

    def insert(self, table: str, rows: pl.DataFrame) -> None:
        # In slices, since they become text on the way.
        for some in rows.iter_slices(1 << 20):
            self.run(f"INSERT INTO _store.{table} BY NAME FROM new_rows", new_rows=some)

    def delete(self, table: str, matching: pl.DataFrame) -> None:
        if matching.height:
            same = " AND ".join(
                f"old.{name} IS NOT DISTINCT FROM gone.{name}" for name in matching.columns
            )
            narrowed = (
                among("old.run", matching["run"].unique()) if "run" in matching.columns else "true"
            )
            self.run(
                f"DELETE FROM _store.{table} AS old USING gone WHERE {narrowed} AND {same}",
                gone=matching.unique(),
            )

    def replace(self, table: str, rows: pl.DataFrame) -> None:
        self.run(f"DELETE FROM _store.{table}")
        self.insert(table, rows)

    def write_facts(self) -> None:
        values = list(map(json.dumps, self.facts.values()))
        self.replace("facts", pl.DataFrame({"name": list(self.facts), "value": values}))


def among(column: str, values: Iterable[str | None]) -> str:
    """A condition with constants, which lets DuckDB pass over the rest of the table."""
    wanted = list(values)
    known = [literal(value) for value in wanted if value is not None]
    tests = [f"{column} IN ({', '.join(known)})"] * bool(known) + [f"{column} IS NULL"] * (
        None in wanted
    )
    return f"({' OR '.join(tests) or 'false'})"


def _connect(
    path: Path, settings: str, threads: int | None, spill_to: Path | str = ""
) -> duckdb.DuckDBPyConnection:
    # Left to itself, DuckDB would spill into the current folder, for anyone to read.
    config = OFFLINE | {"temp_directory": str(spill_to)}
    # Attached to an engine of its own, which knows nothing of earlier versions of the file.
    connection = duckdb.connect(config=config | ({"threads": threads} if threads else {}))
    try:
        connection.execute(
            f"ATTACH {literal(str(path))} AS history (TYPE duckdb, {settings}); USE history"
        )
    except BaseException:
        connection.close()
        raise
    return connection


@contextmanager
def reading(path: Path, threads: int | None = None) -> Iterator[Store]:
    name = printable(path)
    if not path.is_file():
        raise InputError(f"There is no history at {name}. Make one with ingest.")
    with ExitStack() as stack:
        try:
            try:
                connection = stack.enter_context(_connect(path, "READ_ONLY", threads))
            except duckdb.IOException as error:
                if "lock" not in str(error):
                    raise
                # Someone has it open for writing, as root may despite its permissions.
                copy = shutil.copyfile(path, stack.enter_context(Scratch()) / "copy")
                connection = stack.enter_context(_connect(copy, "READ_ONLY", threads))
            store = Store(connection)
        except duckdb.CatalogException:
            raise InputError(
                f"{name} is a DuckDB file, but not a history. Choose another path."
            ) from None
        except duckdb.Error as error:
            raise InputError(f"{name} cannot be opened as a history: {reason(error)}.") from None
        if store.facts.get("format") not in (*_MIGRATIONS, FORMAT):
            raise InputError(
                f"{name} has format {store.facts.get('format')}, and this release reads formats"
                f" up to {FORMAT}. Upgrade batcheval."
            )
        yield store


@contextmanager
def committing(path: Path, threads: int | None = None) -> Iterator[Store]:
    """Changes a copy and renames it into place. The caller holds the lock."""
    draft = path.with_name(f".{path.name}.draft")
    wal = draft.with_name(draft.name + ".wal")
    try:
        for leftover in (draft, wal):
            leftover.unlink(missing_ok=True)
        with removing(draft), removing(wal), Scratch() as spill_to:
            is_new = not path.exists()
            if not is_new:
                copy_privately(path, draft)
            with _connect(draft, "STORAGE_VERSION 'v1.4.0'", threads, spill_to) as connection:
                # DuckDB would make its log readable for everyone, and anew after each checkpoint.
                wal.touch(0o600)
                connection.execute("SET checkpoint_threshold = '1TB'")
                if is_new:
                    connection.execute(files(__package__).joinpath("schema.sql").read_text())
                for version in range(Store(connection).facts.get("format", FORMAT), FORMAT):
                    connection.execute(_MIGRATIONS[version])
                connection.begin()
                store = Store(connection)
                yield store
                store.facts |= {"format": FORMAT, "revision": store.facts.get("revision", 0) + 1}
                store.write_facts()
                connection.commit()
                # On a full disk, closing alone can report success and lose the commit.
                connection.execute("CHECKPOINT history")
            _sync(draft)
            # A new history is read-only, so that no client opens it for writing by accident.
            mode = draft.stat().st_mode & ~0o222 if is_new else path.stat().st_mode
            draft.chmod(stat.S_IMODE(mode))
            draft.replace(path)
            _sync(path.parent)
    except (OSError, duckdb.OperationalError, duckdb.FatalException) as error:
        raise OSError(
            f"Cannot write {printable(path)}, which is as it was: {reason(error)}."
        ) from error


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def query(path: Path, sql: str, parameters: Any = None, threads: int | None = None) -> pl.DataFrame:
    with reading(path, threads) as store:
        try:
            store.connection.execute(_QUERY_SETTINGS)
            result = store.connection.sql(sql, params=parameters)
            if result is None:
                raise InputError(
                    "A history is read-only: give a query such as SELECT * FROM latest."
                )
            table = result.pl()
        except duckdb.PermissionException:
            raise InputError(
                "A query on a history is read-only, and reaches no other file. To use other files,"
                " attach the history in DuckDB itself."
            ) from None
        except duckdb.Error as error:
            detail = " ".join(str(error).partition("\n\nLINE")[0].split())
            raise InputError(f"The query failed. {printable(detail)}") from None
    # DuckDB sums integers into 128 bits, which arrive as decimals.
    sums = [
        column.cast(pl.Int64, strict=False) for column in table if column.dtype == pl.Decimal(38, 0)
    ]
    return table.with_columns(
        column for column in sums if column.count() == table[column.name].count()
    )
