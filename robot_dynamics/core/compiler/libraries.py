"""What LLVM does with a function: a helper stays IR, and a kernel is optimised once.

Numba would optimise each function three times and generate machine code for it, and then do the
same again in each of its callers.
"""

from __future__ import annotations

from typing import Any

from llvmlite import binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.runtime import rtsys


class _Library(JITCodeLibrary):  # type: ignore[misc]
    def add_linking_library(self, library: Any) -> None:
        if library is not rtsys.library:  # Our code counts no references.
            super().add_linking_library(library)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self.codegen._data_layout

    def _pass_builder(self, level: int) -> Any:
        options = llvm.create_pipeline_tuning_options(speed_level=level)
        options.loop_vectorization, options.slp_vectorization = True, False
        options.loop_interleaving = False  # It pays only in loops far longer than ours.
        return llvm.create_pass_builder(self.codegen._tm, options)


class HelperLibrary(_Library):
    """The IR of a helper, tidied so that each of its callers has less to do."""

    def _optimize_final_module(self) -> None:
        passes = llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(self._final_module, self._pass_builder(0))

    def _finalize_final_module(self) -> None:
        self._finalized = True


class KernelLibrary(_Library):
    """The machine code of a kernel, with its own copy of each helper."""

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr:
                function.linkage = llvm.Linkage.internal
        builder = self._pass_builder(2)
        builder.getModulePassManager().run(self._final_module, builder)
