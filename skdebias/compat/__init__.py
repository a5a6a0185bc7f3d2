"""skdebias models behind other libraries' interfaces."""

from ._adapter import ImplicitAdapter

__all__ = ["ImplicitAdapter"]
