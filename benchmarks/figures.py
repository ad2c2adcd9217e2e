"""A measured figure beside its target."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    at_least: float | None = None
    at_most: float | None = None
    detail: str = ""  # what the value was worked out from
    parts: Mapping[str, float] = field(default_factory=dict)  # numbers of that, for the manual to quote

    @property
    def met(self) -> bool:
        high_enough = self.at_least is None or self.value >= self.at_least
        return high_enough and (self.at_most is None or self.value <= self.at_most)

    def __str__(self) -> str:
        bounds = [
            f"{sign} {bound:.4g}"
            for sign, bound in ((">=", self.at_least), ("<=", self.at_most))
            if bound is not None
        ]
        verdict = f"  {', '.join(bounds)}: {'met' if self.met else 'MISSED'}" if bounds else ""
        return f"{self.name:<95} {self.value:9.4g}{verdict}{self.detail and f'  ({self.detail})'}"
