"""What was measured for a workload, and how it is printed."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from accuracy import Agreement


@dataclass
class Entry:
    """Tenon or one peer. `times_ms` has a median for each round."""

    agreement: Agreement
    times_ms: list[float] = field(default_factory=list)

    @property
    def median_ms(self) -> float:
        return statistics.median(self.times_ms)

    def __str__(self) -> str:
        time = f"{self.median_ms:9.3f} ms" if self.times_ms else f"{'not timed':>12}"
        return f"{time}  {self.agreement}"


@dataclass
class Result:
    workload: str
    build_seconds: float | None = None
    tenon: Entry | None = None
    peers: dict[str, Entry] = field(default_factory=dict)
    profile: str = ""
    errors: list[str] = field(default_factory=list)

    def ratios(self, peer: str) -> list[float]:
        """The peer's time over Tenon's in each round, so above 1 means that Tenon is faster."""
        ours = self.tenon.times_ms if self.tenon else []
        return [theirs / own for theirs, own in zip(self.peers[peer].times_ms, ours, strict=False) if own > 0]

    def fastest_peer(self) -> str | None:
        timed = [name for name, entry in self.peers.items() if entry.times_ms]
        return min(timed, key=lambda name: self.peers[name].median_ms, default=None)

    def ratio_text(self, peer: str) -> str:
        ratios = self.ratios(peer)
        if len(ratios) < 2:
            return f"{ratios[0]:.2f}x" if ratios else "-"
        low, median, high = statistics.quantiles(ratios, n=4, method="inclusive")
        return f"{median:.2f}x (quartiles {low:.2f} to {high:.2f})"

    def details(self) -> Iterator[str]:
        if self.tenon:
            yield f"  {'tenon':17}{self.tenon}  built in {self.build_seconds:.1f} s"
        for name, entry in self.peers.items():
            yield f"  {name:17}{entry}  {self.ratio_text(name)}"
        if self.profile:
            yield self.profile
        for error in self.errors:
            yield f"  error: {error}"

    def summary_row(self) -> list[str]:
        tenon, peer = self.tenon, self.fastest_peer()
        return [
            self.workload,
            "FAILED" if self.errors else "ok",
            f"{tenon.agreement.cosine:.6f}" if tenon else "-",
            "-" if self.build_seconds is None else f"{self.build_seconds:.1f}",
            f"{tenon.median_ms:.3f}" if tenon and tenon.times_ms else "-",
            *([f"{self.peers[peer].median_ms:.3f}", peer, self.ratio_text(peer)] if peer else ["-"] * 3),
        ]

    def as_json(self) -> dict[str, Any]:
        peer = self.fastest_peer()
        ratios = self.ratios(peer) if peer else []
        return asdict(self) | {"fastest_peer": peer, "ratio": statistics.median(ratios) if ratios else None}


def summary(results: Sequence[Result]) -> str:
    rows = [["workload", "status", "cosine", "build s", "tenon ms", "peer ms", "fastest peer", "peer / tenon"]]
    rows += [result.summary_row() for result in results]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
