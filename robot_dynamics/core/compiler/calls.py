"""How compiled code calls a helper: in Numba's convention, without what this helper cannot need."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba.core import callconv, cgutils, imputils, types


class _Unpacked:
    """Passes each array and tuple as one value. Numba takes them apart, and builds them again."""

    def __init__(self, context: Any, kinds: Any) -> None:
        self.argument_types = [context.get_value_type(kind) for kind in kinds]
        self._omitted = [isinstance(kind, types.Omitted) for kind in kinds]

    def as_arguments(self, builder: Any, values: Any) -> Any:
        each = zip(values, self.argument_types, self._omitted, strict=True)
        return [kind(None) if omitted else value for value, kind, omitted in each]

    def from_arguments(self, builder: Any, values: Any) -> Any:
        return values


class _InlineConvention(callconv.CPUCallConv):  # type: ignore[misc]
    def _get_arg_packer(self, kinds: Any) -> Any:
        return _Unpacked(self.context, kinds)


def convention(context: Any, description: Any) -> Any:
    """Return the calling convention of the function with this descriptor."""
    return _InlineConvention(context) if description.inline else context.call_conv


def declare(context: Any, module: Any, description: Any) -> Any:
    """Return the LLVM function for a descriptor."""
    if (function := module.globals.get(description.mangled_name)) is None:
        own = convention(context, description)
        kind = own.get_function_type(description.restype, description.argtypes)
        function = ir.Function(module, kind, description.mangled_name)
        for result in function.args[:2]:  # Where its value goes, and where its exception goes.
            result.add_attribute("noalias")
    return function


def can_raise(function: Any) -> bool:
    """Tell whether an LLVM function returns any status but success."""
    ends = (block.terminator for block in function.blocks)
    return any(end.return_value != callconv.RETCODE_OK for end in ends if isinstance(end, ir.Ret))


def call(context: Any, builder: Any, description: Any, arguments: Any) -> Any:
    """Emit a call, and return its value."""
    own, function = convention(context, description), declare(context, builder.module, description)
    returned, kinds, raises = description.restype, description.argtypes, description.raises
    if isinstance(returned, types.Optional) or (raises and context.enable_nrt):  # It may be caught.
        status, value = own.call_function(builder, function, returned, kinds, arguments)
        with cgutils.if_unlikely(builder, status.is_error):
            context.call_conv.return_status_propagate(builder, status)
        return imputils.fix_returning_optional(context, builder, returned(*kinds), status, value)
    return _call(own, builder, function, returned(*kinds), raises, arguments)


def call_address(context: Any, builder: Any, address: Any, signature: Any, arguments: Any) -> Any:
    """Emit a call of the function at an address, and return its value."""
    kind = context.call_conv.get_function_type(signature.return_type, signature.args)
    function = builder.inttoptr(address, kind.as_pointer())
    return _call(context.call_conv, builder, function, signature, True, arguments)


def _call(own: Any, builder: Any, function: Any, signature: Any, raises: bool, values: Any) -> Any:
    """The callee puts an exception straight where its caller would, which then returns too."""
    place = cgutils.alloca_once(builder, own.get_return_type(signature.return_type).pointee)
    exception = builder.function.args[1] if raises else function.args[1].type(None)
    given = own._get_arg_packer(signature.args).as_arguments(builder, values)
    status = builder.call(function, [place, exception, *given])
    if raises:
        with cgutils.if_unlikely(builder, builder.icmp_signed("!=", status, callconv.RETCODE_OK)):
            builder.ret(status)
    return own.context.get_returned_value(builder, signature.return_type, builder.load(place))
