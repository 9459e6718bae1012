"""A SIMD vector type for Numba, and pointers to load it from.

A vector fills one register with float32 or float64. It takes `+ - * / >` with vectors and numbers.
Kernels use pointers and not arrays, which would bring reference counts and checks for negative indices.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from ndsb.kernels.machine import VECTOR_BYTES

# For annotations: inside a kernel these are Numba's types, of which mypy knows nothing.
Pointer = Any
Lanes = Any

BYTE, INT32, INDEX = ir.IntType(8), ir.IntType(32), cgutils.intp_t


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.lanes = VECTOR_BYTES * 8 // dtype.bitwidth
        self.ir = ir.VectorType(ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType(), self.lanes)
        self.suffix = f"v{self.lanes}f{dtype.bitwidth}"
        super().__init__(self.suffix)


class Mask(types.Type):
    def __init__(self, lanes: int) -> None:
        self.ir = ir.VectorType(ir.IntType(1), lanes)
        super().__init__(f"mask{lanes}")


@register_model(Vector)
@register_model(Mask)
class _Register(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, kind.ir)


def primitive(result: Callable[..., Any]) -> Callable[[Callable], Any]:
    """Make a Numba function of `emit(builder, *operands)`; `result` maps operand types to its type."""

    def decorate(emit: Callable) -> Any:
        def stub(*_: Any) -> None:
            raise TypeError(f"{emit.__name__} runs only inside a kernel")

        stub.__name__, stub.__doc__ = emit.__name__, emit.__doc__
        _define(stub, [types.VarArg(types.Any)], result, emit)
        return stub

    return decorate


def _define(function: Any, pattern: list[Any], result: Callable[..., Any], emit: Callable) -> None:
    type_callable(function)(lambda _: result)

    @lower_builtin(function, *pattern)
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = next((kind for kind in signature.args if isinstance(kind, Vector)), None)

        def operand(value: Any, kind: Any) -> Any:
            if isinstance(kind, types.Float) and vector is not None:
                return emit_splat(builder, context.cast(builder, value, kind, vector.dtype), vector.lanes)
            return context.cast(builder, value, kind, types.intp) if isinstance(kind, types.Integer) else value

        output = emit(builder, *map(operand, values, signature.args))
        return context.get_dummy_value() if signature.return_type == types.void else output


def _vector_among(*kinds: Any) -> Vector | None:
    return next((kind for kind in kinds if isinstance(kind, Vector)), None)


def vector_of(element: Any) -> ir.VectorType:
    return ir.VectorType(element, VECTOR_BYTES // (4 if element == ir.FloatType() else 8))


def emit_splat(builder: Any, scalar: Any, lanes: int) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, lanes)(None), scalar, INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(INT32, lanes)(None))


def emit_load(builder: Any, pointer: Any) -> Any:
    return builder.load(builder.bitcast(pointer, vector_of(pointer.type.pointee).as_pointer()), align=1)


def emit_store(builder: Any, pointer: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=1)


def emit_llvm(builder: Any, name: str, vector: ir.VectorType, result: Any, *operands: Any) -> Any:
    """Call the LLVM intrinsic `name`, in which `{}` stands for the vector's type."""
    suffix = f"v{vector.count}{vector.element.intrinsic_name}"
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name.format(suffix)), operands)


def emit_fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return emit_llvm(builder, "llvm.fmuladd.{}", a.type, a.type, a, b, c)


def emit_prefetch(builder: Any, pointer: Any, near: bool) -> None:
    """Ask for a line in the first-level cache if `near`, else in the second. Any address is safe."""
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT32, INT32, INT32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [builder.bitcast(pointer, cgutils.voidptr_t), INT32(0), INT32(2 + near), INT32(1)])


def _emit_first(builder: Any, count: Any, lanes: int, whole: Callable, masked: Callable) -> Any:
    """Branch on `count`: a masked access is slow on narrow machines, and most vectors are whole."""
    with builder.if_else(builder.icmp_signed(">=", count, INDEX(lanes)), likely=True) as branches:
        with branches[0]:
            arms = [(whole(), builder.block)]
        with branches[1]:
            places = ir.VectorType(INT32, lanes)(list(range(lanes)))
            mask = builder.icmp_signed("<", places, emit_splat(builder, builder.trunc(count, INT32), lanes))
            arms.append((masked(mask), builder.block))
    if arms[0][0] is None:
        return None
    merged = builder.phi(arms[0][0].type)
    for arm in arms:
        merged.add_incoming(*arm)
    return merged


def emit_load_first(builder: Any, pointer: Any, count: Any, kind: ir.VectorType) -> Any:
    at = builder.bitcast(pointer, kind.as_pointer())
    return _emit_first(
        builder,
        count,
        kind.count,
        lambda: builder.load(at, align=1),
        lambda mask: emit_llvm(builder, "llvm.masked.load.{}.p0", kind, kind, at, INT32(1), mask, kind(None)),
    )


def _emit_store_first(builder: Any, pointer: Any, vector: Any, count: Any) -> None:
    kind, at = vector.type, builder.bitcast(pointer, vector.type.as_pointer())
    _emit_first(
        builder,
        count,
        kind.count,
        lambda: emit_store(builder, at, vector),
        lambda mask: emit_llvm(builder, "llvm.masked.store.{}.p0", kind, ir.VoidType(), vector, at, INT32(1), mask),
    )


@intrinsic
def pointer(_: Any, array: Any) -> Any:
    """The address of an array's first element. Index it, or add a number of elements to it."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return types.CPointer(array.dtype)(array), emit


@primitive(lambda at: types.intp)
def lanes_at(builder: Any, at: Any) -> Any:
    return INDEX(vector_of(at.type.pointee).count)


@primitive(lambda vector: types.boolean)
def is_single(builder: Any, vector: Any) -> Any:
    return ir.IntType(1)(vector.type.element == ir.FloatType())


@primitive(lambda at: Vector(at.dtype))
def zero_like(builder: Any, at: Any) -> Any:
    return vector_of(at.type.pointee)(None)


@primitive(lambda at: Vector(at.dtype))
def load(builder: Any, at: Any) -> Any:
    return emit_load(builder, at)


@primitive(lambda at, vector: types.void)
def store(builder: Any, at: Any, vector: Any) -> None:
    emit_store(builder, at, vector)


@primitive(lambda at, count: Vector(at.dtype))
def load_first(builder: Any, at: Any, count: Any) -> Any:
    """Read at most `count` elements; the other lanes are zero."""
    return emit_load_first(builder, at, count, vector_of(at.type.pointee))


@primitive(lambda at, vector, count: types.void)
def store_first(builder: Any, at: Any, vector: Any, count: Any) -> None:
    _emit_store_first(builder, at, vector, count)


@primitive(lambda at, vector, count: types.void)
def add_first(builder: Any, at: Any, vector: Any, count: Any) -> None:
    _emit_store_first(builder, at, builder.fadd(emit_load_first(builder, at, count, vector.type), vector), count)


@primitive(lambda at, like, count: like)
def load_bytes(builder: Any, at: Any, like: Any, count: Any) -> Any:
    """Read at most `count` small whole numbers, a byte each, as a vector of the type of `like`."""
    return builder.uitofp(emit_load_first(builder, at, count, ir.VectorType(BYTE, like.type.count)), like.type)


@primitive(lambda at, vector, count: types.void)
def store_bytes(builder: Any, at: Any, vector: Any, count: Any) -> None:
    words = builder.fptosi(vector, ir.VectorType(INT32, vector.type.count))
    _emit_store_first(builder, at, builder.trunc(words, ir.VectorType(BYTE, vector.type.count)), count)


@primitive(lambda address: types.void)
def prefetch(builder: Any, address: Any) -> None:
    emit_prefetch(builder, builder.inttoptr(address, cgutils.voidptr_t), near=False)


@primitive(lambda at: types.intp)
def address_of(builder: Any, at: Any) -> Any:
    return builder.ptrtoint(at, INDEX)


@primitive(lambda address, like: like)
def pointer_at(builder: Any, address: Any, like: Any) -> Any:
    return builder.inttoptr(address, like.type)


@primitive(lambda address, operands: types.void)
def call(builder: Any, address: Any, operands: Any) -> None:
    """Run the `callback` at `address`. The types in the tuple must be exactly those of its signature."""
    arguments = cgutils.unpack_tuple(builder, operands)
    kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    builder.call(builder.inttoptr(address, kind.as_pointer()), arguments)


@primitive(lambda vector: vector)
def square_root(builder: Any, vector: Any) -> Any:
    return emit_llvm(builder, "llvm.sqrt.{}", vector.type, vector.type, vector)


@primitive(lambda vector: vector.dtype)
def sum_lanes(builder: Any, vector: Any) -> Any:
    while (half := vector.type.count // 2) > 0:
        places = (ir.VectorType(INT32, half)(list(range(start, start + half))) for start in (0, half))
        vector = builder.fadd(*(builder.shuffle_vector(vector, vector, chosen) for chosen in places))
    return builder.extract_element(vector, INT32(0))


@primitive(lambda vector, count: vector)
def keep_first(builder: Any, vector: Any, count: Any) -> Any:
    """Zeros from lane `count` on."""
    return _emit_first(
        builder, count, vector.type.count, lambda: vector, lambda mask: builder.select(mask, vector, vector.type(None))
    )


@primitive(lambda vector: types.intp)
def nonzero_lanes(builder: Any, vector: Any) -> Any:
    """A bit for each lane that is not zero, with the first lane lowest."""
    mask = builder.fcmp_unordered("!=", vector, vector.type(None))
    return builder.zext(builder.bitcast(mask, ir.IntType(vector.type.count)), INDEX)


@primitive(lambda mask, yes, no: _vector_among(yes, no))
def where(builder: Any, mask: Any, yes: Any, no: Any) -> Any:
    return builder.select(mask, yes, no)


@primitive(lambda result, a, b: result)
def keep_nan(builder: Any, result: Any, a: Any, b: Any) -> Any:
    """`result`, but NaN wherever `a` or `b` is. A comparison alone would lose it."""
    return builder.select(builder.fcmp_unordered("uno", a, b), result.type(float("nan")), result)


@primitive(lambda vector: vector)
def nearest_whole(builder: Any, vector: Any) -> Any:
    return emit_llvm(builder, "llvm.rint.{}", vector.type, vector.type, vector)


@primitive(lambda vector: vector)
def power_of_two(builder: Any, exponent: Any) -> Any:
    """2 to the power of whole numbers, written straight into the exponent's bits."""
    bits, bias, shift = (32, 127, 23) if exponent.type.element == ir.FloatType() else (64, 1023, 52)
    whole = ir.VectorType(ir.IntType(bits), exponent.type.count)
    biased = builder.add(builder.fptosi(exponent, whole), whole(bias))
    return builder.bitcast(builder.shl(biased, whole(shift)), exponent.type)


def _define_operators() -> None:
    def mask_of(a: Any, b: Any) -> Mask | None:
        vector = _vector_among(a, b)
        return None if vector is None else Mask(vector.lanes)

    def arithmetic(name: str) -> Callable:
        return lambda builder, a, b: getattr(builder, name)(a, b, flags=("contract",))

    def comparison(sign: str) -> Callable:
        return lambda builder, a, b: builder.fcmp_ordered(sign, a, b)

    for pattern in ([Vector, Vector], [Vector, types.Float], [types.Float, Vector]):
        for name, instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
            _define(getattr(operator, name), pattern, lambda a, b: _vector_among(a, b), arithmetic(instruction))
        _define(operator.gt, pattern, mask_of, comparison(">"))
    _define(
        operator.add,
        [types.CPointer, types.Integer],
        lambda a, b: a if isinstance(a, types.CPointer) and isinstance(b, types.Integer) else None,
        lambda builder, at, offset: builder.gep(at, [offset]),
    )


_define_operators()
