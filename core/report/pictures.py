"""For the callers that have not moved yet."""

from typing import Any

from anamode.core.mesh import Mesh
from anamode.core.report.figures import show


def effect_picture(field: Any, corrected_p: Any, title: str, tested: Any) -> bytes:
    data = {"vectors": field.vectors, "p_corrected": corrected_p, "observed": tested}
    return show({title: Mesh(field.points, field.faces, field.space, point_data=data)})


cohort_picture = show
