"""Brings equal digests together, in groups that are small enough to join in memory.

Flink and Dataflow shuffle through their own disks, so there the digests are the shuffled elements.
The local runner keeps a whole shuffle in memory, so there they go to one file for each bucket.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

DIGESTS_PER_BUCKET = 500_000
_MOST_BUCKETS = 2**16
RECORD = np.dtype(
    [("high", "<u8"), ("low", "<u4"), ("field", "<u4"), ("cells", "<u4"), ("sort", "u1")]
)
"""A value's 96-bit keyed digest, the number of its field, how often it occurs, and its sort."""

Records = NDArray[np.void]
Parcel = tuple[int, bytes]
"""A bucket's number, and some of its records."""


@dataclass(frozen=True)
class Buckets:
    count: int
    folder: str | None
    """A folder on the machine that all workers share, or None to have the runner shuffle."""

    @classmethod
    def holding(cls, digests: int, folder: str | None) -> Self:
        return cls(min(1 + digests // DIGESTS_PER_BUCKET, _MOST_BUCKETS), folder)

    def opened(self) -> Iterator[Parcel]:
        """An empty parcel for each bucket, so that one whose records are on disk is joined too."""
        return ((bucket, b"") for bucket in range(self.count))

    def send(self, records: Records) -> list[Parcel]:
        """The parcels that the runner has to shuffle."""
        buckets = (records["low"] % self.count).astype(np.uint16)
        ends = np.cumsum(np.bincount(buckets))
        parts = np.split(records.take(np.argsort(buckets, kind="stable")), ends[:-1])
        parcels = [(bucket, part.tobytes()) for bucket, part in enumerate(parts) if len(part)]
        if not self.folder:
            return parcels
        for bucket, content in parcels:
            # A file that is opened for appending takes each write whole, whoever else writes.
            with open(self._path(bucket), "ab") as file:
                file.write(content)
        return []

    def collect(self, bucket: int, shuffled: Iterable[bytes]) -> Records:
        if not self.folder:
            return np.frombuffer(b"".join(shuffled), RECORD)
        # This creates the file of an empty bucket, but fails if the folder has gone.
        with open(self._path(bucket), "a+b") as file:
            file.seek(0)
            return np.frombuffer(file.read(), RECORD)

    def _path(self, bucket: int) -> str:
        return f"{self.folder}/{bucket}"
