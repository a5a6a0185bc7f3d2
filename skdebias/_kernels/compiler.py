"""Numba's compiler, less the work that only lengthens a first run.

Passes are left out by name, so a Numba that renames one merely runs it again.
"""

import gc
from typing import Any

from numba.core import codegen, compiler

# Kernels have no closures, context managers, array expressions or loops over mixed tuples.
_NEEDLESS_PASSES = {
    "WithLifting",
    "InlineClosureLikes",
    "MakeFunctionToJitFunction",
    "InlineInlinables",
    "FindLiterallyCalls",
    "LiteralUnroll",
    "LiteralPropagationSubPipelinePass",
    "NopythonRewrites",
}


class _Library(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Leave it all to the passes over the whole module, which follow."""
        module.data_layout = str(self.codegen.target_data)


class QuickCompiler(compiler.Compiler):
    """Optimises each kernel once, and collects no garbage meanwhile."""

    def define_pipelines(self) -> list[Any]:
        """Return the usual passes, but for the needless ones."""
        managers = super().define_pipelines()
        for manager in managers:
            manager.passes = [p for p in manager.passes if p[0].__name__ not in _NEEDLESS_PASSES]
            manager.finalize()
        return managers

    def compile_extra(self, function: Any) -> Any:
        """Compile a function."""
        library = _Library(self.state.targetctx.codegen(), function.__qualname__)
        library.enable_object_caching()
        self.state.library = library
        collecting = gc.isenabled()  # collections would walk all of pandas and scikit-learn
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()
