"""Round-trips tensors between stream-executor, NumPy and PyTorch, and shows that none is copied.

The argument is the path of the library that the example `dlpack_bridge` builds.
"""

import ctypes
import sys
import weakref
from collections.abc import Callable, Iterator
from ctypes import c_bool, c_char_p, c_size_t, c_ssize_t, c_uint8, c_void_p, py_object
from typing import Any

import numpy as np
import torch

NAMES = {False: b"dltensor_versioned", True: b"dltensor"}
USED_NAMES = {False: b"used_dltensor_versioned", True: b"used_dltensor"}
CPU = (1, 0)
DTYPES = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES += ["float16", "bfloat16", "float32", "float64", "complex64", "complex128"]


def declare(library: ctypes.CDLL, name: str, result: Any, *arguments: Any) -> Any:
    function = library[name]
    function.restype, function.argtypes = result, arguments
    return function


# A `CDLL` lets go of the interpreter's lock during a call, which NumPy's deleter needs.
bridge = ctypes.CDLL(sys.argv[1])
se_error = declare(bridge, "se_error", c_char_p)
se_count = declare(bridge, "se_count", c_void_p, c_size_t, c_size_t)
se_import = declare(bridge, "se_import", c_void_p, c_void_p, c_bool)
se_export = declare(bridge, "se_export", c_void_p, c_void_p, c_bool)
se_gather = declare(bridge, "se_gather", c_bool, c_void_p, c_void_p, c_size_t)
se_fill_late = declare(bridge, "se_fill_late", c_bool, c_void_p, c_uint8)
se_drop = declare(bridge, "se_drop", None, c_void_p)
se_settle = declare(bridge, "se_settle", c_ssize_t)
new_capsule = declare(ctypes.pythonapi, "PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)
open_capsule = declare(ctypes.pythonapi, "PyCapsule_GetPointer", c_void_p, py_object, c_char_p)
rename_capsule = declare(ctypes.pythonapi, "PyCapsule_SetName", ctypes.c_int, py_object, c_char_p)


def checked(result: Any) -> Any:
    if not result:
        raise BufferError(se_error().decode())
    return result


def expect(holds: Any, what: str) -> None:
    if not holds:
        raise SystemExit(f"dlpack: expected that {what}")


class Ours:
    """A tensor of stream-executor."""

    def __init__(self, handle: int, legacy: bool = False) -> None:
        self.handle, self.legacy = handle, legacy

    def __del__(self) -> None:
        se_drop(self.handle)

    @staticmethod
    def take(array: Any, legacy: bool = False) -> "Ours":
        capsule = array.__dlpack__() if legacy else array.__dlpack__(max_version=(1, 1))
        handle = checked(se_import(open_capsule(capsule, NAMES[legacy]), legacy))
        rename_capsule(capsule, USED_NAMES[legacy])
        return Ours(handle, legacy)

    def __dlpack__(self, max_version: Any = None, **_: Any) -> Any:
        legacy = self.legacy or max_version is None
        return new_capsule(checked(se_export(self.handle, legacy)), NAMES[legacy], None)

    def __dlpack_device__(self) -> tuple[int, int]:
        return CPU

    def elements(self, size: int) -> bytes:
        out = ctypes.create_string_buffer(size + 1)
        checked(se_gather(self.handle, out, size))
        return out.raw[:size]

    def fill_late(self, byte: int) -> None:
        checked(se_fill_late(self.handle, byte))


def raw(array: Any) -> bytes:
    """The bytes of the elements in row-major order, as their own library reads them."""
    if isinstance(array, np.ndarray):
        return bytes(array.tobytes())
    flat = torch.empty(array.numel(), dtype=array.dtype)
    flat.view(array.shape).copy_(array)
    return bytes(flat.view(torch.uint8).numpy().tobytes()) if array.numel() else b""


def address(array: Any) -> int:
    return int(array.ctypes.data if isinstance(array, np.ndarray) else array.data_ptr())


def views(block: Any) -> Iterator[tuple[str, Any]]:
    yield "contiguous", block
    yield "one element in", block.reshape(-1)[1:]
    yield "transposed", block.swapaxes(0, 2)
    yield "with gaps", block[1:, ::2, 1:4]
    yield "scalar", block[1, 2, 3, ...]
    yield "empty", block[:, :0]
    if isinstance(block, np.ndarray):
        yield "reversed", block[::-1, :, ::-2]
    else:
        yield "broadcast", block[:, :1].expand(3, 7, 5)


def blocks() -> Iterator[tuple[str, Any]]:
    random = np.random.default_rng(0)
    for name in DTYPES:
        data = bytearray(random.bytes(60 * getattr(torch, name).itemsize))
        yield f"PyTorch's {name}", torch.frombuffer(data, dtype=getattr(torch, name)).view(3, 4, 5)
        if name != "bfloat16":
            yield f"NumPy's {name}", np.frombuffer(data, dtype=name).reshape(3, 4, 5)


def round_trips() -> int:
    count = 0
    for source, block in blocks():
        for kind, view in views(block):
            consumers = [torch.from_dlpack] * (kind != "reversed")
            consumers += [np.from_dlpack] * ("bfloat16" not in source)
            for legacy in (False, True):
                case, wanted = f"{source}, {kind}, legacy={legacy}", raw(view)
                ours = Ours.take(view, legacy)
                expect(ours.elements(len(wanted)) == wanted, f"we read {case}")
                for consume in consumers:
                    back = consume(ours)
                    types = [str(array.dtype).removeprefix("torch.") for array in (back, view)]
                    expect(types[0] == types[1], f"{case} keeps its type")
                    expect(tuple(back.shape) == tuple(view.shape), f"{case} keeps its shape")
                    expect(raw(back) == wanted, f"{case} keeps its elements")
                    expect(not wanted or address(back) == address(view), f"{case} is not copied")
                    count += 1
    return count


def writes_are_seen_by_all() -> None:
    ours = Ours(checked(se_count(2, 3)))
    array, tensor = np.from_dlpack(ours), torch.from_dlpack(ours)
    expect(array.tolist() == tensor.tolist() == [[0, 1, 2], [3, 4, 5]], "both read our matrix")
    array[0, 1] = 10
    tensor.mul_(2)
    wanted = np.array([0, 20, 4, 6, 8, 10], dtype="float32").tobytes()
    expect(ours.elements(24) == wanted, "we see NumPy's and PyTorch's writes")
    ours.fill_late(0)
    expect(not np.from_dlpack(ours).any(), "an export waits for our write")
    expect(not tensor.any(), "PyTorch sees our write")
    del ours, array
    expect(se_settle() == 24, "PyTorch keeps our memory alive")
    del tensor
    expect(se_settle() == 0, "the last consumer frees our memory")


def an_import_lives_until_our_work_ends() -> None:
    block = np.zeros(8, dtype="uint8")
    view = block[2:5]
    alive, ours = weakref.ref(view), Ours.take(view)
    del view
    expect(se_settle() == 0 and alive() is not None, "we keep NumPy's array alive")
    ours.fill_late(7)
    del ours
    expect(se_settle() == 0 and alive() is None, "we call NumPy's deleter")
    expect(block.tolist() == [0, 0, 7, 7, 7, 0, 0, 0], "NumPy sees our write")


def refuses(attempt: Callable[[], object], word: str) -> None:
    try:
        attempt()
    except BufferError as error:
        expect(word in str(error), f"{word!r} is in {str(error)!r}")
    else:
        expect(False, f"we refuse what is {word}")


def refusals() -> None:
    constant = np.arange(4.0)
    constant.flags.writeable = False
    ours = Ours.take(constant)
    expect(not np.from_dlpack(ours).flags.writeable, "a read-only array stays so")
    refuses(lambda: ours.fill_late(0), "read-only")
    refuses(ours.__dlpack__, "read-only")
    refuses(lambda: Ours.take(torch.ones(3, dtype=torch.bool)), "bool")
    odd = np.zeros(9, dtype="uint8")[1:].view("float32")
    alive = weakref.ref(odd)
    refuses(lambda: Ours.take(alive()), "not aligned")
    del odd
    expect(alive() is None, "a refused capsule frees its array")


def main() -> None:
    count = round_trips()
    expect(se_settle() == 0, "no import takes memory from our pool")
    writes_are_seen_by_all()
    an_import_lives_until_our_work_ends()
    refusals()
    se_settle()
    print(f"dlpack: {count} round trips without a copy, of {len(DTYPES)} element types,")
    print(f"with NumPy {np.__version__} and PyTorch {torch.__version__}; writes are shared")


if __name__ == "__main__":
    main()
