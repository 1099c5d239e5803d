"""From a value to its place on a colour bar."""

from dataclasses import dataclass

import numpy as np

LOG_DECADES = 3
ROUNDING = 0.02  # of the range: how far a label may lie from its value


@dataclass(frozen=True)
class Scale:
    top: float
    log: bool = False
    signed: bool = False
    """Zero has the middle colour, wherever the ends are."""
    clipped: bool = False
    """Some values lie above it."""
    floor: float | None = None
    """Where it starts, if not at zero, −top or three decades below the top."""
    clipped_below: bool = False

    @property
    def bottom(self) -> float:
        if self.floor is not None:
            return self.floor
        if self.log:
            return self.top / 10**LOG_DECADES
        return -self.top if self.signed else 0

    def fraction(self, values: np.ndarray) -> np.ndarray:
        """Where each value lies in the colour table, from 0 to 1."""
        bottom, top = self.bottom, self.top
        if top <= bottom:  # a flat map
            return np.full(values.shape, 0.5 if self.signed else 0, np.float32)
        values = values.astype(float).clip(bottom, top)
        if self.signed:
            share = 0.5 + values / (2 * max(top, -bottom))
        else:
            share = np.log(values / bottom) / np.log(top / bottom) if self.log else (values - bottom) / (top - bottom)
        return share.astype(np.float32)

    def ends(self) -> tuple[str, str]:
        """The bar's two labels."""
        low, high = (
            short_number(end, ROUNDING * (end if self.log else self.top - self.bottom))
            for end in (self.bottom, self.top)
        )
        return f"≤ {low}" if self.clipped_below else low, f"≥ {high}" if self.clipped else high


def short_number(value: float, within: float = np.inf) -> str:
    """With two digits, or as many as bring it `within` that of its value."""
    texts = (f"{value + 0:.{digits}g}" for digits in range(2, 9))
    text = next((text for text in texts if abs(float(text) - value) <= within), f"{value:g}")
    text = f"{value:.0f}" if "e+" in text and abs(value) < 1e6 else text
    return text.replace("e-0", "e-").replace("e+0", "e").replace("e+", "e").replace("-", "−")
