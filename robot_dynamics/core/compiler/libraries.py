"""What LLVM does with a function: a helper stays IR, and a kernel is optimised once.

Numba would optimise each function three times and generate machine code for it, and then do the
same again in each of its callers.
"""

from __future__ import annotations

from typing import Any

from llvmlite import binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.runtime import rtsys


def _definitions(module: Any) -> list[Any]:
    return [function for function in module.functions if not function.is_declaration]


class _Library(JITCodeLibrary):  # type: ignore[misc]
    def __init__(self, codegen: Any, name: str) -> None:
        super().__init__(codegen, name)
        self.callees: dict[Any, None] = {}  # The libraries that it needs, however indirectly.

    def add_linking_library(self, library: Any) -> None:
        if library is not rtsys.library and library not in self.callees:  # We count no references.
            library._ensure_finalized()
            self.callees |= {library: None, **getattr(library, "callees", {})}

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self.codegen._data_layout

    def _link_callees(self, module: Any) -> None:
        # Of Numba's own libraries LLVM takes only what is called by then, so they come last.
        for library in sorted(self.callees, key=lambda each: not isinstance(each, _Library)):
            ours = isinstance(library, _Library)
            source = library._final_module if ours else library._get_module_for_linking()
            module.link_in(source, preserve=True)

    def _pass_builder(self, level: int) -> Any:
        options = llvm.create_pipeline_tuning_options(speed_level=level)
        options.loop_vectorization, options.slp_vectorization = True, False
        options.loop_interleaving = False  # It pays only in loops far longer than ours.
        return llvm.create_pass_builder(self.codegen._tm, options)


class HelperLibrary(_Library):
    """The IR of a helper, tidied so that each of its callers has less to do."""

    symbol = ""  # The name of its function, once other processes can have it.

    def bitcode(self) -> bytes:
        self._ensure_finalized()
        return bytes(self._final_module.as_bitcode())

    def restore(self, bitcode: bytes) -> None:
        """Take the IR that another process has made."""
        self._final_module, self._finalized = llvm.parse_bitcode(bitcode), True

    def finalize(self) -> None:
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(self._final_module, self._pass_builder(0))
        for function in _definitions(self._final_module):
            if function.linkage == llvm.Linkage.external:  # Two may define the same raising code.
                function.linkage = llvm.Linkage.weak_odr
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        """Return it with its callees, for a function that Numba compiles in its own way."""
        module = self._final_module.clone()
        self._link_callees(module)
        for function in _definitions(module):
            if function.linkage == llvm.Linkage.weak_odr:
                function.linkage = llvm.Linkage.linkonce_odr
        return module


class KernelLibrary(_Library):
    """The machine code of a kernel, with its own copy of each helper."""

    def _optimize_final_module(self) -> None:
        module = self._final_module
        self._exported = [function.name for function in _definitions(module)]
        self._link_callees(module)
        for function in _definitions(module):
            if function.name not in self._exported:
                function.linkage = llvm.Linkage.internal
        builder = self._pass_builder(2)  # Level 3 takes longer, and our kernels run no faster.
        builder.getModulePassManager().run(module, builder)

    def _get_module_for_linking(self) -> Any:
        """Return only its names. Nothing links it, and its whole IR would be slow to load."""
        empty = (f'define void @"{name}"() {{ unreachable }}' for name in self._exported)
        return llvm.parse_assembly("\n".join(empty))
