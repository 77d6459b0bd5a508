"""What passes between an executor and its workers.

    an input     the size of a header, in two bytes; the header; a payload of the call
    a header     marshal of (the Ref of a plan, how to call): False for once, True for each item
                 of a chunk, or the name of an actor's method
    a call       (args, kwargs or None), and then the callable if the plan has none
    an output    a payload of the result, as is a value that has been put

A plan (see _capture.py) has the function, and says which globals of __main__ go with it.

The last byte of a payload gives its form: PLAIN after what marshal wrote; the last byte of any
pickle; or BUFFERS after a pickle, its out-of-band buffers, their sizes and their count. A payload
is made as a list of pieces, in which a large buffer is the caller's own and not a copy.
"""

import marshal
import pickle
import struct
from typing import Any

# A task's code.
RETURNED, RAISED, LACKS_PICKLE, INITIALIZER_FAILED = range(4)

PROTOCOL = 5
PLAIN = b"m"
BUFFERS = b"b"

# Before marshal of {digest: pickle}, in the value that is attached to a task; see _pickle_file.py.
ATTACHMENT = b"\0attached"

# In place of a method's name.
CONSTRUCT, DESCRIBE = "<construct>", "<describe>"

_ALIGNMENT = 64

Buffer = bytes | memoryview
Pieces = list[Any]


def header(*fields: Any) -> bytes:
    data = marshal.dumps(fields)
    return len(data).to_bytes(2, "little") + data


def split(data: Buffer) -> tuple[bytes, Buffer]:
    """An input's header and its payload."""
    end = 2 + int.from_bytes(data[:2], "little")
    return bytes(data[:end]), data[end:]


def read_header(data: bytes) -> Any:
    return marshal.loads(data[2:])


def size_of(pieces: Pieces) -> int:
    return sum(memoryview(piece).nbytes for piece in pieces)


def add_buffers(pieces: Pieces, buffers: list[pickle.PickleBuffer]) -> None:
    sizes = [size_of(pieces)]
    for buffer in map(pickle.PickleBuffer.raw, buffers):
        pieces += bytes(-sizes[-1] % _ALIGNMENT), buffer
        sizes.append(buffer.nbytes)
    pieces += struct.pack(f"<{len(sizes) + 1}Q", *sizes, len(sizes)), BUFFERS


def load(payload: Buffer, in_place: bool = False) -> Any:
    """Its buffers are writable copies; or `in_place`, read-only views of the payload."""
    if payload[-1] == PLAIN[0]:
        return marshal.loads(payload)
    if payload[-1] != BUFFERS[0]:
        return pickle.loads(payload)

    view = memoryview(payload)
    [count] = struct.unpack("<Q", view[-9:-1])
    end, *sizes = struct.unpack(f"<{count}Q", view[-9 - 8 * count : -9])
    buffers: list[memoryview | bytearray] = []
    for size in sizes:
        start = end + -end % _ALIGNMENT
        end = start + size
        buffers.append(view[start:end] if in_place else bytearray(view[start:end]))
    return pickle.loads(view, buffers=buffers)
