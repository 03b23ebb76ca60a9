"""What a search for a library found, and what it tried."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Iterable


@dataclass(frozen=True)
class Step:
    """One step of a search."""

    level: str
    """``log``, or ``warning`` for something that is there and does not work."""
    message: str
    hint: str | None = None
    """What to do about it. Every miss has one."""

    def __str__(self) -> str:
        return f"[{self.level}] {self.message}" + (f"; hint: {self.hint}" if self.hint else "")


@dataclass(frozen=True)
class Search:
    """The tier in use, and how it came to that. Print it to see the newest steps."""

    tier: str
    """``prebuilt``, ``jit`` or ``fallback``."""
    library: Path | None
    trail: tuple[Step, ...]

    @property
    def is_native(self) -> bool:
        """Whether a library was found."""
        return self.tier != "fallback"

    def __str__(self) -> str:
        return "\n".join(map(str, self.trail[-24:]))


def from_native(
    tier: str, library: Path | None, steps: Iterable[tuple[str, str, str | None]]
) -> Search:
    return Search(tier, library, tuple(Step(*step) for step in steps))
