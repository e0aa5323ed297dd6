"""The tables of a study of modes, as rows."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.shape.clustering.study import GAMMAS, ModelStudy

Rows = list[dict[str, object]]

_INTERVAL = (2.5, 97.5)


def study_tables(
    studies: Mapping[str, ModelStudy], resampled: Floats | None = None
) -> dict[str, Rows]:
    """By name. `resampled` (resamples, models, modes) adds 95% percentile intervals."""
    draws = np.empty((0, len(studies), len(next(iter(studies.values())).modes)))
    by_model = dict(
        zip(studies, (draws if resampled is None else resampled).swapaxes(0, 1), strict=True)
    )
    modes = [
        (name, n, mode) for name, found in studies.items() for n, mode in enumerate(found.modes, 1)
    ]
    tables: dict[str, Rows] = {
        "summary": [_summary(name, found, by_model[name]) for name, found in studies.items()],
        "modes": [_mode(name, studies[name], number, by_model[name]) for name, number, _ in modes],
        "differences": [
            {
                "model": second,
                "against": first,
                "spread_change": studies[second].spreads.mean() / studies[first].spreads.mean() - 1,
                **_interval(
                    "spread_change", by_model[second].mean(1) / by_model[first].mean(1) - 1
                ),
            }
            for first, second in combinations(studies, 2)
        ],
        "gamma": [
            {"model": name, "mode": number, "gamma": gamma, "clusters": count}
            for name, number, mode in modes
            for gamma, count in zip(GAMMAS, mode.clusters_by_gamma, strict=True)
        ],
        "spread": [
            {
                "model": name,
                "mode": number,
                "clusters": k,
                "spread": mean,
                "area_weighted_spread": by_area,
            }
            for name, number, mode in modes
            for k, mean, by_area in zip(
                mode.counts, mode.spreads, mode.weighted_spreads, strict=True
            )
        ],
        "likeness": [
            {"model": name, "mode": i + 1, "other_mode": j + 1, "likeness": found.congruence[i, j]}
            for name, found in studies.items()
            for i, j in combinations(range(len(found.modes)), 2)
        ],
    }
    return {name: rows for name, rows in tables.items() if rows}


def _summary(name: str, found: ModelStudy, draws: Floats) -> dict[str, object]:
    return {
        "model": name,
        "method": found.model.method,
        "rotation": found.model.rotation,
        "variance_explained": found.model.explained[: len(found.modes)].sum(),
        "spread": found.spreads.mean(),
        **_centred_interval(found.spreads.mean(), draws.mean(axis=1)),
        "area_weighted_spread": np.mean([mode.weighted_spreads for mode in found.modes]),
        "assigned_area_fraction": np.mean([mode.shown.assigned for mode in found.modes]),
        **_likeness(found.congruence),
    }


def _mode(name: str, found: ModelStudy, number: int, draws: Floats) -> dict[str, object]:
    index, mode = number - 1, found.modes[number - 1]
    return {
        "model": name,
        "mode": number,
        "variance": found.model.variances[index],
        "variance_explained": found.model.explained[index],
        "spread": found.spreads[index],
        **_centred_interval(found.spreads[index], draws[:, index]),
        "area_weighted_spread": mode.weighted_spreads.mean(),
        "assigned_area_fraction": mode.shown.assigned,
        **_likeness(found.congruence[index]),
    }


def _likeness(cosines: Floats) -> dict[str, object]:
    known = cosines[np.isfinite(cosines)]
    return {"mean_likeness": known.mean(), "max_likeness": known.max()} if len(known) else {}


def _interval(name: str, draws: Floats) -> dict[str, object]:
    if not len(draws):
        return {}
    low, high = np.percentile(draws, _INTERVAL)
    return {f"{name}_low": low, f"{name}_high": high}


def _centred_interval(spread: float, draws: Floats) -> dict[str, object]:
    """A resample has fewer distinct subjects and so rougher modes; this takes that bias out."""
    return _interval("spread", draws * spread / np.median(draws) if draws.any() else draws)
