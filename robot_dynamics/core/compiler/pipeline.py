"""Numba's compiler, without the passes that our kernels have no use for."""

from __future__ import annotations

import functools
import gc
import sys
from types import CodeType
from typing import Any

from numba.core import errors, ir_utils, rewrites, ssa, transforms, types
from numba.core import typed_passes as typed
from numba.core import untyped_passes as untyped
from numba.core.compiler import CompilerBase
from numba.core.compiler_machinery import PassManager, register_pass
from numba.core.registry import cpu_target

from robot_dynamics.core.compiler.inference import infer_types
from robot_dynamics.core.compiler.libraries import HelperLibrary, KernelLibrary
from robot_dynamics.core.compiler.lowering import Lower


@functools.cache
def import_compiler() -> None:
    """Import the rest of Numba. It would import SciPy too, to see if `np.correlate` has BLAS."""
    blas = "scipy.linalg.cython_blas"
    modules: dict[str, Any] = sys.modules
    modules.setdefault(blas, None)  # This makes its import fail.
    try:
        cpu_target.target_context.refresh()
    finally:
        if modules[blas] is None:
            del modules[blas]


# Numba's versions of the next three passes also work out how long each variable lives, which
# matters only for counting references.
@register_pass(mutates_CFG=True, analysis_only=False)
class _Rewrite(untyped.GenericRewrites):  # type: ignore[misc]
    _name = "robot_dynamics_rewrite"

    def run_pass(self, state: Any) -> bool:
        function, blocks = state.func_ir, state.func_ir.blocks
        for kind in rewrites.rewrite_registry.rewrites["before-inference"]:
            rewrite = kind(state)
            for label in blocks:
                while rewrite.match(function, blocks[label], None, None):
                    blocks[label] = rewrite.apply()
        function.blocks = transforms.canonicalize_cfg(blocks)
        return True


@register_pass(mutates_CFG=True, analysis_only=False)
class _AddPhis(untyped.ReconstructSSA):  # type: ignore[misc]
    _name = "robot_dynamics_add_phis"

    def run_pass(self, state: Any) -> bool:
        state.func_ir = ssa.reconstruct_ssa(state.func_ir)
        state.func_ir._definitions = ir_utils.build_definitions(state.func_ir.blocks)
        return True


@register_pass(mutates_CFG=True, analysis_only=False)
class _StripPhis(typed.PreLowerStripPhis):  # type: ignore[misc]
    _name = "robot_dynamics_strip_phis"

    def run_pass(self, state: Any) -> bool:
        state.func_ir = self._strip_phi_nodes(state.func_ir)
        state.func_ir._definitions = ir_utils.build_definitions(state.func_ir.blocks)
        return True


@register_pass(mutates_CFG=True, analysis_only=False)
class _InferTypes(typed.NopythonTypeInference):  # type: ignore[misc]
    """Numba's type inference, which here lets a helper return part of an array."""

    _name = "robot_dynamics_infer_types"

    def run_pass(self, state: Any) -> bool:
        state.typemap, state.return_type, state.calltypes = infer_types(state)
        if isinstance(state.return_type, types.Array) and isinstance(state.library, KernelLibrary):
            raise errors.TypingError("a kernel cannot return an array", state.func_ir.loc)
        return True


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lower(typed.NativeLowering):  # type: ignore[misc]
    _name = "robot_dynamics_lower"
    lowering_class = Lower


class KernelCompiler(CompilerBase):  # type: ignore[misc]
    """Compiles a function that creates no array to machine code."""

    library_class: type = KernelLibrary

    def __init__(self, *arguments: Any) -> None:
        import_compiler()
        super().__init__(*arguments)

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library_class(
            self.state.targetctx.codegen(), function.__qualname__
        )
        self.state.library.enable_object_caching()
        collects = gc.isenabled()
        gc.disable()  # Most of what the compiler creates lives until it has finished.
        try:
            return super().compile_extra(function)
        finally:
            if collects:
                gc.enable()

    def define_pipelines(self) -> list[Any]:
        code = self.state.func_id.code
        nests = any(isinstance(constant, CodeType) for constant in code.co_consts)
        wanted = {
            untyped.TranslateByteCode: True,
            untyped.FixupArgs: True,
            untyped.IRProcessing: nests,
            untyped.InlineClosureLikes: nests,
            untyped.DeadBranchPrune: True,
            _Rewrite: True,
            untyped.RewriteDynamicRaises: True,
            untyped.MakeFunctionToJitFunction: nests,
            untyped.LiteralUnroll: "literal_unroll" in code.co_names,
            _AddPhis: True,
            _InferTypes: True,
            _StripPhis: True,
            typed.InlineOverloads: True,
            _Lower: True,
            typed.NoPythonBackend: True,
        }
        passes = PassManager("nopython")
        for step in filter(wanted.get, wanted):
            passes.add_pass(step, step.name())
        passes.finalize()
        return [passes]


class HelperCompiler(KernelCompiler):
    """Compiles a function to IR, for kernels to link."""

    library_class = HelperLibrary
