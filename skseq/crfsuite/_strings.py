"""The tables of strings in a CRFsuite model, which it calls CQDB."""

import struct

import numpy as np

from skseq._jit import Array, as_input, inline, kernel, offsets_of

_HEADER, _BYTE_ORDER, _N_TABLES = struct.Struct("<4sIIIII"), 0x62445371, 256
_FIRST_RECORD = _HEADER.size + 8 * _N_TABLES


def read_strings(data: memoryview, count: int) -> list[bytes]:
    """Give the strings of the table that starts here, by their ids."""
    tag, size, _, order, n_ids, ids_at = _HEADER.unpack_from(data)
    if (tag, order, n_ids) != (b"CQDB", _BYTE_ORDER, count) or size > len(data):
        raise ValueError("a table of strings has a wrong header")
    data, strings, n_left = data[:size], [], size
    for k, (at,) in enumerate(struct.iter_unpack("<I", data[ids_at : ids_at + 4 * count])):
        own, length = struct.unpack_from("<II", data, at)
        text, n_left = bytes(data[at + 8 : at + 8 + length]), n_left - length
        if own != k or at < _FIRST_RECORD or n_left < 0 or not 0 <= text.find(0) == length - 1:
            raise ValueError(f"string {k} of a table is out of place")
        strings.append(text[:-1])
    if len(set(strings)) != count:
        raise ValueError("a table lacks strings, or repeats one")
    return strings


def strings_table(strings: list[bytes]) -> bytes:
    """Lay strings out with the hash tables by which CRFsuite finds them."""
    texts = [text + b"\0" for text in strings]
    ends = offsets_of(list(map(len, texts)))
    places = _FIRST_RECORD + ends[:-1] + 8 * np.arange(len(texts))
    records = b"".join(struct.pack("<II", k, len(text)) + text for k, text in enumerate(texts))
    hashes = _hashes(as_input(np.frombuffer(b"".join(texts), np.uint8), np.uint8), ends)
    firsts = offsets_of(sizes := 2 * np.bincount(hashes % _N_TABLES, minlength=_N_TABLES))
    slots, slots_at = _slots(hashes, places, firsts), _FIRST_RECORD + len(records)
    directory = np.column_stack([np.where(sizes, slots_at + 8 * firsts[:-1], 0), sizes])
    ids_at, n = slots_at + 8 * len(slots), len(texts)
    header = _HEADER.pack(b"CQDB", ids_at + 4 * n, 0, _BYTE_ORDER, n, ids_at if n else 0)
    return b"".join([header, words(directory), records, words(slots), words(places)])


def words(numbers: Array) -> bytes:
    """Write numbers as the file does."""
    return numbers.astype("<u4").tobytes()


@kernel
def _slots(hashes: Array, places: Array, firsts: Array) -> Array:
    slots = np.zeros((firsts[-1], 2), np.int64)
    for k, code in enumerate(hashes):
        first = firsts[code % _N_TABLES]
        size, at = firsts[code % _N_TABLES + 1] - first, code >> 8
        while slots[first + at % size, 1]:
            at += 1
        slots[first + at % size, 0], slots[first + at % size, 1] = code, places[k]
    return slots


@inline
def _rotated(word: int, n: int) -> int:
    word &= 0xFFFFFFFF
    return word << n & 0xFFFFFFFF | word >> 32 - n


@kernel
def _hashes(data: Array, ends: Array) -> Array:
    """Give Jenkins's lookup3 hash of each string, none of them empty, with the seed 0."""
    hashes, state = np.empty(len(ends) - 1, np.int64), np.empty(3, np.int64)
    for k in range(len(hashes)):
        length = ends[k + 1] - ends[k]
        state[0] = state[1] = state[2] = 0xDEADBEEF + length
        for i in range(length):
            if i and i % 12 == 0:
                for j, n in enumerate((4, 6, 8, 16, 19, 4)):
                    a, b, c = j % 3, (j + 1) % 3, (j + 2) % 3
                    state[a] = (state[a] - state[c]) ^ _rotated(state[c], n)
                    state[c] += state[b]
            state[i % 12 // 4] += np.int64(data[ends[k] + i]) << 8 * (i % 4)
        for j, n in enumerate((14, 11, 25, 16, 4, 14, 24)):
            a, b = (j + 2) % 3, (j + 1) % 3
            state[a] = (state[a] ^ state[b]) - _rotated(state[b], n)
        hashes[k] = state[2] & 0xFFFFFFFF
    return hashes
