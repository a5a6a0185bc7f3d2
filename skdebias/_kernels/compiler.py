"""Numba's compiler, less the work that only lengthens a first run."""

import gc
from typing import Any

from numba.core import codegen, compiler


class _Library(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Leave it all to the passes over the whole module, which follow."""
        module.data_layout = self.codegen.target_data.__str__()


class QuickCompiler(compiler.Compiler):
    """Optimises each kernel once, and does not collect garbage meanwhile."""

    def compile_extra(self, function: Any) -> Any:
        """Compile a function."""
        library = _Library(self.state.targetctx.codegen(), function.__qualname__)
        library.enable_object_caching()
        self.state.library = library
        collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()
