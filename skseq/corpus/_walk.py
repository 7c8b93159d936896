"""The fast path from tokens to marked feature names: a kernel that reads the Python objects.

It holds the GIL and accepts only exact built-in and numpy types, so no Python code can run and
change the objects as it reads. For any other input, invalid input included, and on interpreters
where this is not known to be safe, `_tokens.py` does the same job in Python.
"""

import numpy as np

from skseq._jit import Array, inline, kernel_with_gil
from skseq._jit.cpython import (
    as_double,
    as_utf8,
    can_read_objects,
    clear_error,
    dict_next,
    error_occurred,
    is_true,
    list_item,
    list_size,
    type_of,
)
from skseq._jit.memory import address_of, copy_bytes
from skseq.corpus._names import COLON, FALSE, MEMBER, NUMBER, SLACK, STRING, TRUE, Names

_OTHER, _STR, _BOOL, _NUMBER, _NONE, _LIST, _DICT = range(7)

_KINDS: dict[type, int] = {
    str: _STR,
    bool: _BOOL,
    float: _NUMBER,
    dict: _DICT,
    int: _NUMBER,
    list: _LIST,
    type(None): _NONE,
    np.str_: _STR,
    np.bool_: _BOOL,
    **dict.fromkeys((np.float64, np.float32, np.int64, np.int32), _NUMBER),
}
TOKEN_TYPES = np.array([(id(cls), kind) for cls, kind in _KINDS.items()], dtype=np.int64)

# Fields of the kernel's state: the size of the output so far, then CPython's output parameters.
_N_ENTRIES, _N_BYTES, _PREFIX_SIZE, _KEY, _VALUE, _SIZE = range(6)

# Fields of each open dict: its address, CPython's position in it, and the size of its keys' prefix.
_ADDRESS, _POSITION, _OWN_PREFIX_SIZE = range(3)
_MAX_DEPTH, _MAX_PREFIX_BYTES = 8, 512

# The names' bytes, the names' offsets, the entries' values, the state, and the bytes that come
# before each key of a nested dict, such as "previous:".
_Output = tuple[Array, Array, Array, Array, Array]


def walk(tokens: list[object]) -> tuple[Names, Array, Array] | None:
    """Return each entry's marked name and value, and the tokens' offsets into the entries.

    Returns None if the tokens must be read in Python instead.
    """
    if not can_read_objects():
        return None
    token_offsets = np.zeros(len(tokens) + 1, np.int64)
    # If this guess is too small, the kernel returns the sizes that a second pass needs.
    n_entries, n_bytes = 64 * len(tokens), 2048 * len(tokens)
    while True:
        data = np.empty(n_bytes + SLACK, np.uint8)
        offsets, values = np.empty(n_entries + 1, np.int64), np.empty(n_entries)
        n_entries, n_bytes = walk_tokens(
            id(tokens), TOKEN_TYPES, data, offsets, values, token_offsets
        )
        if n_entries < 0:
            return None
        if n_entries <= len(values) and n_bytes + SLACK <= len(data):
            return Names(data, offsets[: n_entries + 1]), values[:n_entries], token_offsets


@inline
def _kind_of(obj: int, types: Array) -> int:
    for i in range(len(types)):
        if type_of(obj) == types[i, 0]:
            return types[i, 1]
    return _OTHER


@inline
def _write(key: int, mark: int, text: int, number: float, out: _Output) -> bool:
    """Append one entry, or only count it if the output is full. `text` is a string or 0."""
    data, offsets, values, state, prefix = out
    key_bytes = as_utf8(key, address_of(state, _SIZE))
    key_size = state[_SIZE]
    text_bytes, text_size = key_bytes, 0
    if text and key_bytes:
        text_bytes = as_utf8(text, address_of(state, _SIZE))
        text_size = state[_SIZE]
    if not text_bytes:  # a lone surrogate
        clear_error()
        return False
    entry, start = state[_N_ENTRIES], state[_N_BYTES]
    end = start + state[_PREFIX_SIZE] + key_size + 1 + text_size
    if entry < len(values) and end <= len(data):
        if state[_PREFIX_SIZE]:
            copy_bytes(data, start, address_of(prefix, 0), state[_PREFIX_SIZE])
            start += state[_PREFIX_SIZE]
        copy_bytes(data, start, key_bytes, key_size)
        data[start + key_size] = mark
        copy_bytes(data, start + key_size + 1, text_bytes, text_size)
        offsets[entry + 1] = end
        values[entry] = number
    state[_N_ENTRIES], state[_N_BYTES] = entry + 1, end
    return True


@inline
def _write_list(key: int, strings: int, types: Array, out: _Output) -> bool:
    """Append the members of a list under `key`, or with key 0 a list of feature names."""
    for i in range(list_size(strings)):
        text = list_item(strings, i)
        if _kind_of(text, types) != _STR:
            return False
        # Selecting the arguments, rather than making two calls, inlines `_write` only once.
        name, mark, member = (key, MEMBER, text) if key else (text, TRUE, 0)
        if not _write(name, mark, member, 1.0, out):
            return False
    return True


@inline
def _extend_prefix(key: int, out: _Output) -> bool:
    """Add a nested dict's key and a colon to the prefix, if there is room."""
    _, _, _, state, prefix = out
    key_bytes = as_utf8(key, address_of(state, _SIZE))
    if not key_bytes:
        clear_error()
        return False
    end = state[_PREFIX_SIZE] + state[_SIZE]
    if end >= _MAX_PREFIX_BYTES:
        return False
    copy_bytes(prefix, state[_PREFIX_SIZE], key_bytes, state[_SIZE])
    prefix[end], state[_PREFIX_SIZE] = COLON, end + 1
    return True


@inline
def _write_dict(token: int, types: Array, stack: Array, out: _Output) -> bool:
    """Append the entries of a dict. Like the other writers, return False if it is unsupported.

    `stack` has three fields for the token, and for each nested dict that is being read.
    """
    _, _, _, state, _ = out
    top = 0
    stack[_ADDRESS], stack[_POSITION], stack[_OWN_PREFIX_SIZE] = token, 0, 0
    while top >= 0:
        state[_PREFIX_SIZE] = stack[top + _OWN_PREFIX_SIZE]
        position = address_of(stack, top + _POSITION)
        if not dict_next(
            stack[top + _ADDRESS], position, address_of(state, _KEY), address_of(state, _VALUE)
        ):
            top -= 3
            continue
        key, value = state[_KEY], state[_VALUE]
        kind = _kind_of(value, types) if _kind_of(key, types) == _STR else _OTHER
        mark, text, number = STRING, 0, 1.0
        if kind == _STR:
            text = value
        elif kind == _BOOL:
            mark = TRUE if is_true(value) else FALSE
        elif kind == _NUMBER:
            mark, number = NUMBER, as_double(value)
            if abs(number) == np.inf or (number == -1.0 and error_occurred()):
                clear_error()
                return False
        elif kind == _NONE or (kind == _LIST and _write_list(key, value, types, out)):
            continue
        elif kind == _DICT and top + 3 < len(stack) and _extend_prefix(key, out):
            top += 3
            stack[top + _ADDRESS], stack[top + _POSITION] = value, 0
            stack[top + _OWN_PREFIX_SIZE] = state[_PREFIX_SIZE]
            continue
        else:
            return False
        if not _write(key, mark, text, number, out):
            return False
    return True


@kernel_with_gil
def walk_tokens(
    tokens: int, types: Array, data: Array, offsets: Array, values: Array, token_offsets: Array
) -> tuple[int, int]:
    """Read the list at address `tokens`. Return the counts of entries and bytes, or -1 twice."""
    state, stack = np.zeros(6, np.int64), np.empty(3 * _MAX_DEPTH, np.int64)
    out = (data, offsets, values, state, np.empty(_MAX_PREFIX_BYTES + SLACK, np.uint8))
    offsets[0] = 0
    for t in range(len(token_offsets) - 1):
        token = list_item(tokens, t)
        kind = _kind_of(token, types)
        if kind == _DICT:
            written = _write_dict(token, types, stack, out)
        else:
            written = kind == _LIST and _write_list(0, token, types, out)
        if not written:
            return -1, -1
        token_offsets[t + 1] = state[_N_ENTRIES]
    return state[_N_ENTRIES], state[_N_BYTES]
