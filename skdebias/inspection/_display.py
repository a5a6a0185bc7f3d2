"""The part that all Displays share."""

from abc import ABC, abstractmethod
from typing import Any, Self


class Display(ABC):
    """Holds computed values, and draws them on request."""

    def plot(self, ax: Any = None, **kwargs: Any) -> Self:
        """Draw, and set ``ax_`` and ``figure_``.

        Parameters
        ----------
        ax : matplotlib axes, default=None
            Where to draw. None makes a new figure.
        **kwargs
            Passed on to matplotlib's drawing call.

        Returns
        -------
        self
        """
        if ax is None:
            try:
                import matplotlib.pyplot as plt
            except ImportError as error:
                raise ImportError("Plots need matplotlib: install the 'plot' extra.") from error
            _, ax = plt.subplots(layout="constrained")
        self._draw(ax, kwargs)
        self.ax_, self.figure_ = ax, ax.figure
        return self

    @abstractmethod
    def _draw(self, ax: Any, style: dict[str, Any]) -> None: ...


def plain(value: Any) -> str:
    """Return a label that matplotlib will not read as mathematics."""
    return str(value).replace("$", r"\$")
