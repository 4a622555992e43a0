"""The report: one HTML page that needs nothing else, or a Markdown summary."""

import os
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from batcheval.analysis.briefing import Briefing
from batcheval.analysis.overview import Overview
from batcheval.errors import InputError, printable
from batcheval.metrics.formulas import SCORE_METRICS
from batcheval.metrics.statistics import for_classes
from batcheval.options import choose
from batcheval.report import cells, files, grids, sentences, verdict

_MOST_FINDINGS = 6
_TEMPLATES = Environment(
    loader=PackageLoader("batcheval.report", "."),
    autoescape=select_autoescape(["html.jinja"]),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters |= {"md": cells.markdown, "cell": cells.cell}


def report_format(path: str | None, format: str | None) -> str:
    by_ending = files.named_format(path or "")
    if by_ending in files.DATA_FORMATS:
        raise InputError(f"A report is no {by_ending} file. End {printable(path)} in .html or .md.")
    if format is None:
        return "markdown" if by_ending == "markdown" else "html"
    return choose("format", format, ("html", "markdown"))


def write_report(briefing: Briefing, path: str | os.PathLike[str] | None, is_page: bool) -> str:
    template = _TEMPLATES.get_template("page.html.jinja" if is_page else "summary.md.jinja")
    text = template.render(_opening(briefing) | (_depth(briefing) if is_page else {}))
    if path is not None:
        files.write(path, text)
    return text


def _opening(briefing: Briefing) -> dict[str, Any]:
    overview, checked = briefing.overview, briefing.checked
    return {
        "headline": verdict.headline(briefing),
        "lines": list(verdict.lines(briefing)),
        "failures": []
        if checked is None
        else list(sentences.gate_failures(checked, _MOST_FINDINGS)),
        "findings": list(sentences.top_findings(overview, _MOST_FINDINGS)),
        "more_findings": max(overview.findings["message"].n_unique() - _MOST_FINDINGS, 0),
        "facts": sentences.facts(overview, briefing.columns),
        "board": grids.board(overview),
        "ranking": overview.ranking,
        "confidence": None
        if overview.counts.reweighted
        else f"{briefing.options.confidence * 100:g}%",
        "differences": grids.differences(briefing),
    }


def _depth(briefing: Briefing) -> dict[str, Any]:
    from batcheval.report import canvas, charts

    overview = briefing.overview
    drawn = {
        name: (item.get_suptitle(), canvas.svg(item))
        for name, item in charts.charts(briefing).items()
    }

    def section(*kinds: str) -> list[tuple[str, str]]:
        return [chart for name, chart in drawn.items() if name.partition("/")[0] in kinds]

    shown = {item.name: item for item in (*overview.statistics, *for_classes(None)[:3])}
    meanings = {
        name: f"{item.meaning} Undefined (–) where {item.metric.undefined}."
        if item.kind in ("class", "overall")
        else item.meaning
        for name, item in shown.items()
    }
    return {
        "board_charts": section("leaderboard"),
        "difference_charts": section("differences"),
        "trend_charts": section("trend"),
        "curve_charts": section("precision_recall", "roc", "calibration", "thresholds"),
        "models": overview.board.height,
        "followed": len(briefing.followed),
        "details": [
            {
                "model": detail.model,
                "classes": grids.classes(detail),
                "heat_map": drawn.get(f"confusion/{detail.model}"),
                "mistakes": grids.mistakes(detail),
                "slices": grids.slices(detail, overview),
            }
            for detail in briefing.details
        ],
        "areas": grids.areas(briefing),
        "scored_classes": len(overview.counts.labels.scored),
        "meanings": meanings | (SCORE_METRICS if briefing.curves else {}),
    }


def notebook_table(overview: Overview) -> str:
    caption = f"{sentences.rows_scored(overview)}. {sentences.task(overview)}."
    table = _TEMPLATES.get_template("parts.html.jinja").module.table  # type: ignore[attr-defined]
    return str(table(grids.board(overview), caption))
