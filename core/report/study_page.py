"""A study of modes as one self-contained HTML page."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from html import escape

from anamode.core.report.study_charts import gamma_chart, spread_chart
from anamode.core.report.study_surfaces import cluster_picture, magnitude_picture
from anamode.core.report.study_tables import Rows
from anamode.core.shape.clustering.study import ModelStudy, exceptions
from anamode.core.workers import process_stream

_STYLE = """
body { font: 16px/1.5 Georgia, "Times New Roman", serif; color: #1a1a1a; background: #fff;
       max-width: 62rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.7rem; margin-bottom: .3rem; } h2 { font-size: 1.2rem; margin-top: 2.2rem; }
figure { margin: 1.2rem 0; overflow-x: auto; break-inside: avoid; }
img { display: block; max-width: 100%; margin: auto; zoom: .6; }
figcaption, footer { font-size: .88rem; color: #444; margin: .5rem 0; }
table { border-collapse: collapse; margin: auto; font-size: .9rem; border-block: 2px solid; }
th, td { padding: .25rem .7rem; text-align: right; font-variant-numeric: lining-nums tabular-nums; }
th { border-bottom: 1px solid; vertical-align: bottom; } td { white-space: nowrap; }
.text { text-align: left; }
"""
# Each column's heading and number format; columns that a table lacks are skipped.
_COLUMNS = {
    "model": ("Model", ""),
    "against": ("Against", ""),
    "method": ("Method", ""),
    "rotation": ("Rotation", ""),
    "mode": ("Mode", "d"),
    "variance_explained": ("Variance", ".1%"),
    "spread": ("Spread (rad)", ".3f"),
    "spread_change": ("Change in spread", "+.1%"),
    "area_weighted_spread": ("Spread by area", ".3f"),
    "assigned_area_fraction": ("Assigned area", ".1%"),
    "mean_likeness": ("Mean likeness", ".2f"),
    "max_likeness": ("Greatest likeness", ".2f"),
}
_FIGURES = {
    "gamma": "Clusters against γ, the price of a cluster. A lower curve is a plainer mode.",
    "spread": "Mean spread at equal numbers of clusters. Lower is more homogeneous.",
    "magnitude": (
        "Each mode's deformation field from −3 to +3 standard deviations, on the mean surface. "
        "Arrows show its direction."
    ),
    "clusters": "Each mode's clusters, in arbitrary colours. Grey moves too little to be assigned.",
}


def study_files(
    studies: Mapping[str, ModelStudy],
    tables: Mapping[str, Rows],
    counts: Sequence[int],
    min_magnitude: float,
    resamples: int = 0,
) -> dict[str, bytes]:
    """The page and its four pictures, by file name."""
    painters = (gamma_chart, spread_chart, magnitude_picture, cluster_picture)
    pictures = dict(
        zip(_FIGURES, process_stream(lambda paint: paint(studies), painters), strict=True)
    )
    method = [
        f"Each mode was cut into {min(counts)} to {max(counts)} connected clusters of like "
        f"direction, leaving out triangles that move by under {min_magnitude:.0%} of the longest "
        "vector.",
        *exceptions(studies, counts),
    ]
    if resamples:
        method.append(f"Brackets are 95% intervals from {resamples} resamples of the subjects.")
    files = {f"{name}.png": picture for name, picture in pictures.items()}
    return files | {"report.html": _page(tables, pictures, " ".join(method))}


def _page(tables: Mapping[str, Rows], pictures: Mapping[str, bytes], method: str) -> bytes:
    captions = {
        "summary": "Means over the modes. Rotation reshuffles modes, so compare models here.",
        "differences": "Each model's mean spread against another's. Negative is more homogeneous.",
        "modes": "Each mode. A number names different shapes in different models.",
    }
    shown = [name for name in captions if name in tables]
    *first, last = (
        f"<figure><figcaption><b>Table {number}.</b> {captions[name]}</figcaption>"
        f"{_table(tables[name])}</figure>"
        for number, name in enumerate(shown, 1)
    )
    encoded = {name: b64encode(picture).decode() for name, picture in pictures.items()}
    figures = (
        f'<figure><img alt="{caption}" src="data:image/png;base64,{encoded[name]}">'
        f"<figcaption><b>Figure {number}.</b> {caption}</figcaption></figure>"
        for number, (name, caption) in enumerate(_FIGURES.items(), 1)
    )
    return f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>How interpretable are the modes?</title><style>{_STYLE}</style></head><body>
<h1>How interpretable are the modes?</h1>
<p>{escape(method)}</p>
<p>A cluster's <i>spread</i> is the RMS angle between its vectors and its direction; a mode's is
the mean over its clusters. <i>Likeness</i> is the absolute cosine between two modes. Read spread
beside likeness and assigned area: making the modes alike, or leaving more of the surface
unassigned, lowers it without making any mode plainer.</p>
<h2>Models</h2>{"".join(first)}
<h2>Fields and clusters</h2>{"".join(figures)}
<h2>Modes</h2>{last}
<footer>Made by anamode, after “Clusterization of deformation modes for quantitative evaluation on
factor analysis techniques on statistical shape modelling”.</footer>
</body></html>
""".encode(errors="replace")


def _table(rows: Rows) -> str:
    keys = [key for key in _COLUMNS if key in rows[0]]

    def line(tag: str, texts: list[str]) -> str:
        kinds = ("" if _COLUMNS[key][1] else ' class="text"' for key in keys)
        cells = (
            f"<{tag}{kind}>{escape(text)}</{tag}>" for kind, text in zip(kinds, texts, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>\n"

    body = "".join(line("td", [_text(row, key) for key in keys]) for row in rows)
    return f"<table>{line('th', [_COLUMNS[key][0] for key in keys])}{body}</table>"


def _text(row: Mapping[str, object], key: str) -> str:
    form = _COLUMNS[key][1]
    text = format(row[key], form)
    if f"{key}_low" in row:
        text += f" ({row[f'{key}_low']:{form}} to {row[f'{key}_high']:{form}})"
    return text.replace("-", "−") if form else text
