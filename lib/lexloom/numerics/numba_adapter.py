"""The only module that may use numba's private APIs: `numba.core`, the code generation context and `_nrt`."""

from functools import partial
from typing import Any

from llvmlite import ir
from numba import njit
from numba.core import cgutils
from numba.core.registry import cpu_target

# Like `njit`, but without reference counting, which can cost as much as a small kernel. The function cannot allocate.
njit_without_refcounts = partial(njit, _nrt=False)
# For a helper that only compiled code calls. Omitting its wrappers saves much of the compilation time.
njit_inline = njit_without_refcounts(
    nogil=True, fastmath=True, forceinline=True, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True
)
emit_range_loop = cgutils.for_range  # a context manager, whose result has the loop's `index`
emit_variable = cgutils.alloca_once_value


def emit_data_pointer(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    return context.make_array(array_type)(context, builder, array).data


def emit_element_pointer(context: Any, builder: Any, signature: Any, arguments: Any, pointee_type: Any) -> Any:
    """Return a `pointee_type` pointer to `array.flat[index]`, for an intrinsic whose arguments start with those two."""
    array, index = arguments[:2]
    data_pointer = emit_data_pointer(context, builder, signature.args[0], array)
    return builder.bitcast(builder.gep(data_pointer, [index]), pointee_type.as_pointer())


def emit_llvm_call(builder: Any, name: str, return_type: Any, arguments: Any, fastmath: tuple[str, ...] = ()) -> Any:
    """Call the LLVM intrinsic `name`, and declare it first if the module does not have it yet."""
    function_type = ir.FunctionType(return_type, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, function_type, name)
    return builder.call(function, arguments, fastmath=fastmath)


def has_cpu_feature(name: str) -> bool:
    """Return whether numba compiles for a CPU with this LLVM feature."""
    return f"+{name}" in cpu_target.target_context.codegen().magic_tuple()[2].split(",")
