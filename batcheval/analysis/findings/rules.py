"""What an expert would trace in a row that looks wrong, as plain sentences, worst first."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from batcheval.analysis.findings import weak_slices
from batcheval.columns import GROUP, TOTAL, private
from batcheval.counting.counts import Counts
from batcheval.metrics.confusion import Confusion, unweighted
from batcheval.metrics.formulas import METRICS
from batcheval.metrics.stages import COLUMNS, divide
from batcheval.metrics.tables import beside

# In order of seriousness.
SENTENCES = {
    "constant_prediction": "Every prediction is {class!r}, although only {share:.1%} of the rows"
    " are.",
    "never_predicted": "It never predicts {class!r}, which has a support of {rows:,}{others}.",
    "no_better_than_majority": "Accuracy {accuracy:.3f} is no better than always predicting"
    " {class!r}, which scores {share:.3f}.",
    "fall": "{metric} fell from {before:.3f} to {after:.3f} since run {previous}{split}.",
    "weak_slice": "Where {slice} is {value}, {measure} is {inside:.3f} on {rows:,.0f} rows,"
    " against {whole:.3f} {reference}.",
    "unpredicted": "It gave no row for {unpredicted:,} of the examples that the truth lists;"
    " they are not scored.",
    "unanswered": "{unanswered:,} of {n:,} rows ({share:.1%}) have no prediction and count as"
    " misses.",
    "false_negatives": "False negatives dominate for {class!r}{unit}: {fn:,.15g} against"
    " {fp:,.15g} false positives, so recall is {recall:.3f}{partner}{others}.",
    "false_positives": "False positives dominate for {class!r}{unit}: {fp:,.15g} against"
    " {fn:,.15g} false negatives, so precision is {precision:.3f}{partner}{others}.",
    "one_true_class": "Every labelled row ({n:,}) is {class!r}, so MCC is undefined and no other"
    " class is tested.",
    "unknown_class": "It predicts {class!r} for {rows:,} of {n:,} rows, but the truth never has"
    " that class{others}.",
    "unlabelled": "{unlabelled:,} of {read:,} rows ({share:.1%}) have no true label and are not"
    " scored.",
    "low_support": "The class {class!r} has a support of only {rows:,}, too little to trust its"
    " numbers{others}.",
}
KINDS = pl.Enum(list(SENTENCES))
TRUSTED_SUPPORT = 30
HEALTHY = 0.8
_MOST_CLASSES = 10

# A kind, and one row a finding: GROUP, perhaps `class`, and the facts of its sentence.
Found = tuple[str, pl.DataFrame]


def findings(
    counts: Counts, overall: Counts, scored: Confusion, run_order: Sequence[str] = ()
) -> pl.DataFrame:
    """About each model's whole run, where slice columns are null, and about its weak slices."""
    rows = _class_facts(overall, scored)
    found = [*_about_rows(scored.groups), *_about_classes(rows, scored)]
    if not counts.labels.multilabel:
        found += _about_groups(rows)
    if not counts.reweighted:
        found += [("weak_slice", weak_slices.find(counts, scored, name)) for name in counts.slices]
        found += _falls(overall, scored, run_order)
    return _table(found, counts, scored)


def falls_of(overall: Counts, scored: Confusion, run_order: Sequence[str]) -> pl.DataFrame:
    """Only the findings that compare a run with the one before."""
    return _table(list(_falls(overall, scored, run_order)), overall, scored)


def _falls(overall: Counts, scored: Confusion, run_order: Sequence[str]) -> Iterator[Found]:
    if scored.groups["model"].n_unique() < scored.groups.height:
        from batcheval.analysis.findings import falls

        yield "fall", falls.find(overall, scored, run_order)


def _table(found: list[Found], counts: Counts, scored: Confusion) -> pl.DataFrame:
    places: dict[str, Any] = {
        GROUP: pl.UInt32,
        private("kind"): KINDS,
        private("class"): counts.labels.classes,
        private("message"): pl.String,
    }
    places |= {name: counts.cells.schema[name] for name in counts.slices}
    table = pl.concat(
        [pl.DataFrame(schema=places), *(_told(*item) for item in found if item[1].height)],
        how="diagonal",
    )
    table = table.sort(private("kind"), GROUP, maintain_order=True)
    own = table.select(pl.col(f"\x01{name}").alias(name) for name in ("class", "kind", "message"))
    return beside(
        pl.DataFrame(
            [
                *scored.groups.select("model", "run")[table[GROUP]],
                *(table[name] for name in counts.slices),
            ]
        ),
        own,
    )


def _told(kind: str, facts: pl.DataFrame) -> pl.DataFrame:
    messages = [SENTENCES[kind].format_map(row) for row in facts.iter_rows(named=True)]
    told = facts.select(
        GROUP, pl.lit(kind, KINDS).alias(private("kind")), pl.Series(private("message"), messages)
    )
    if "class" in facts.columns:
        told = told.with_columns(facts["class"].alias(private("class")))
    return (
        told.with_columns(facts[private("value")].alias(facts["slice"][0]))
        if kind == "weak_slice"
        else told
    )


def _class_facts(counts: Counts, scored: Confusion) -> pl.DataFrame:
    """Each class's outcomes, with its true and predicted rows counted without weights."""
    plain = unweighted(counts, scored)
    sizes = plain.rows.select(
        true_rows=COLUMNS.support.cast(pl.Int64), predicted_rows=COLUMNS.predicted.cast(pl.Int64)
    )
    rows = scored.rows.hstack(sizes).drop_nulls("class")
    return rows.hstack(scored.groups.select("n", "unanswered", TOTAL)[rows[GROUP]]).with_columns(
        share=COLUMNS.support / pl.col(TOTAL),
        true_classes=(pl.col("true_rows") > 0).sum().over(GROUP),
        **{name: divide(METRICS[name].of_class(COLUMNS)) for name in ("precision", "recall")},
    )


def _about_rows(groups: pl.DataFrame) -> Iterator[Found]:
    facts = groups.select(
        GROUP,
        "n",
        "unlabelled",
        "unanswered",
        "unpredicted",
        read=pl.col("n") + pl.col("unlabelled"),
    )
    for kind, whole in (("unpredicted", "read"), ("unanswered", "n"), ("unlabelled", "read")):
        yield kind, facts.filter(pl.col(kind) > 0).with_columns(share=pl.col(kind) / pl.col(whole))


def _about_groups(rows: pl.DataFrame) -> Iterator[Found]:
    is_varied = pl.col("true_classes") > 1
    answered = pl.col("n") - pl.col("unanswered")
    yield (
        "constant_prediction",
        rows.filter(is_varied, pl.col("predicted_rows") == answered, answered > 0),
    )
    yield "one_true_class", rows.filter(~is_varied, pl.col("true_rows") > 0)
    rows = rows.with_columns(accuracy=COLUMNS.tp.sum().over(GROUP) / pl.col(TOTAL))
    majority = rows.sort(GROUP, "share", descending=[False, True], maintain_order=True).unique(
        GROUP, keep="first", maintain_order=True
    )
    yield (
        "no_better_than_majority",
        majority.filter(
            is_varied, pl.col("accuracy") <= pl.col("share") + 1e-12, pl.col(TOTAL) > 0
        ),
    )


def _about_classes(rows: pl.DataFrame, scored: Confusion) -> Iterator[Found]:
    true, predicted = pl.col("true_rows"), pl.col("predicted_rows")
    yield (
        "never_predicted",
        _worst(rows.filter(true > 0, predicted == 0).with_columns(rows=true), pl.col("rows")),
    )
    yield (
        "unknown_class",
        _worst(
            rows.filter(true == 0, predicted > 0, pl.col("n") > 0).with_columns(rows=predicted),
            pl.col("rows"),
        ),
    )
    yield (
        "low_support",
        _worst(
            rows.filter(true > 0, true < TRUSTED_SUPPORT).with_columns(rows=true), -pl.col("rows")
        ),
    )
    if not scored.labels.multilabel:
        # Of two classes, one's false negatives are the other's false positives: tell it once.
        positive = scored.labels.positive
        is_told = (
            pl.col("class").eq_missing(positive)
            if positive is not None
            else pl.col("share") == pl.col("share").filter(true > 0).min().over(GROUP)
        )
        rows = rows.filter(is_told | (pl.col("true_classes") != 2))
    per_row = pl.col("n") / pl.col(TOTAL)
    for kind, more, fewer, metric in (
        ("false_negatives", COLUMNS.fn, COLUMNS.fp, "recall"),
        ("false_positives", COLUMNS.fp, COLUMNS.fn, "precision"),
    ):
        is_clear = (more >= 2 * fewer) & ((more - fewer) ** 2 * per_row > 4 * (more + fewer))
        found = rows.filter(is_clear, pl.col(metric) < HEALTHY, true > 0, predicted > 0)
        found = found.with_columns(unit=pl.lit(" by weight" * scored.weighted))
        if scored.weighted:
            found = found.with_columns(pl.col("fp", "fn").round_sig_figs(4))
        yield kind, _with_partner(_worst(found, more), scored, kind)


def _worst(rows: pl.DataFrame, badness: pl.Expr) -> pl.DataFrame:
    """A few classes for each group, each saying how many there are."""
    if rows.is_empty():
        return rows
    count = pl.len().over(GROUP)
    others = (
        pl.when(count > _MOST_CLASSES)
        .then(pl.format(" (one of {} such classes)", count))
        .otherwise(pl.lit(""))
    )
    rows = rows.with_columns(others=others).sort(GROUP, -badness, maintain_order=True)
    return rows.filter(pl.int_range(pl.len()).over(GROUP) < _MOST_CLASSES)


def _with_partner(rows: pl.DataFrame, scored: Confusion, kind: str) -> pl.DataFrame:
    """Adds the class that these errors most often involve."""
    if scored.labels.multilabel or scored.cells is None or rows.is_empty():
        return rows.with_columns(partner=pl.lit(""))
    own, other, words = (
        ("y_true", "y_pred", "predicted as")
        if kind == "false_negatives"
        else ("y_pred", "y_true", "really")
    )
    errors = scored.cells.filter(pl.col("y_true").ne_missing(pl.col("y_pred"))).rename(
        {own: "class"}
    )
    errors = errors.join(rows, on=[GROUP, "class"], how="semi", maintain_order="left")
    top = errors.sort("amount", descending=True, maintain_order=True).unique(
        [GROUP, "class"], keep="first"
    )
    partner = pl.format(f"; they are most often {words} '{{}}'", pl.col(other)).fill_null(
        "; they most often have no prediction"
    )
    return rows.join(
        top.select(GROUP, "class", partner=partner), on=[GROUP, "class"], maintain_order="left"
    )
