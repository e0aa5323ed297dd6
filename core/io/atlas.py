"""Reading a head atlas: the one that comes with anamode, or a user's own."""

from pathlib import Path

from anamode.core.errors import about
from anamode.core.io.archives import LAYOUTS, read_archive
from anamode.core.io.names import PathLike
from anamode.core.tissue import atlas


def read_atlas(path: PathLike | None = None) -> atlas.Atlas:
    """The atlas in an NPZ of kind `atlas`; by default SAMSEG's, which comes with anamode."""
    path = Path(atlas.__file__).with_name("head.npz") if path is None else path
    arrays = read_archive(path, "atlas")
    with about(path):
        return atlas.Atlas(**{name: arrays[name] for name in LAYOUTS["atlas"]})
