"""The participant level of the BIDS App: which scans are still to do, and doing them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from anamode.core import workers
from anamode.core.errors import warn
from anamode.core.io.bids_inputs import Scan, find_scans, fingerprint
from anamode.core.io.bids_outputs import Derivative, Record
from anamode.core.io.names import BIDS_CONTRASTS
from anamode.core.io.outputs import check_outputs
from anamode.core.resources import thread_map

# No more scans are segmented at once than can have this much memory each.
BYTES_A_SCAN = 1e9


class Participants:
    """The scans of some `participants` of a `dataset`, or of all, and their results in `output`.

    Attributes:
        scans: All that were found.
        pending: Those whose results are missing, or came of other images, options or `version`.
    """

    def __init__(
        self,
        dataset: Path,
        output: Path,
        version: str,
        participants: Sequence[str] = (),
        contrasts: Sequence[str] = BIDS_CONTRASTS,
        atlas: Path | None = None,
    ) -> None:
        self._derivative, self._atlas = Derivative(output, dataset), atlas
        self._derivative.check()
        self._blank = Record(version, fingerprint(atlas) if atlas else "", [*contrasts], [], 0)
        self.scans = find_scans(dataset, participants, contrasts)
        done = thread_map(self._is_done, self.scans)
        self.pending = [scan for scan, is_done in zip(self.scans, done, strict=True) if not is_done]

    def _is_done(self, scan: Scan) -> bool:
        record = self._derivative.record(scan)
        return (
            record is not None
            and not record.error
            and record.settings == self._blank.settings
            and self._derivative.is_whole(scan)
            and record.is_of(scan)
        )

    def segment(self) -> Iterator[str]:
        """Segment the pending scans, and keep each as it finishes. Yields its error, or ""."""
        derivative = self._derivative
        for scan in self.pending:
            check_outputs([*derivative.files(scan), derivative.record_path(scan)])
        if not self.pending:
            return derivative.describe(self._blank.version)

        from anamode.core.io.atlas import read_atlas
        from anamode.core.workflows.bids_scan import segment_scan

        atlas = read_atlas(self._atlas)
        derivative.describe(self._blank.version)
        outcomes = workers.isolated(
            lambda scan: segment_scan(scan, atlas, derivative, self._begun(scan)),
            self.pending,
            BYTES_A_SCAN,
        )
        for scan, outcome in zip(self.pending, outcomes, strict=True):
            if isinstance(outcome, workers.WorkerLost):
                outcome = {}, replace(self._begun(scan), error=f"{scan.image.path.name}: {outcome}")
            files, record = outcome
            earlier = derivative.record(scan)
            had_result = earlier is not None and not earlier.error
            unchanged = earlier is not None and earlier.inputs == record.inputs
            if had_result and not unchanged:
                warn(f"The images of {scan.name} have changed, so its results are replaced.")
            # A lack of memory, or content that DataLad has dropped, must not undo a sound result.
            if not (record.error and had_result and unchanged):
                derivative.keep(scan, files, record)
            for note in record.notes:
                warn(note)
            yield record.error

    def _begun(self, scan: Scan) -> Record:
        return replace(self._blank, inputs=scan.fingerprints(), absent=scan.absent())
