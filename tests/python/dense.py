"""Decodes dense records, written from core/src/dense/format.md without sight of kpack's source."""

import struct
from dataclasses import astuple, dataclass, replace

import zstandard

__all__ = ["decode"]

_MASK = (1 << 64) - 1
_RECORD = struct.Struct("<BQI")
_SYMBOL = struct.Struct("<IBBHQQ")

# Each class's size in bytes, and the bits that it takes from each instruction stream.
_CLASSES = {
    "VOP2": (4, {0: "31-25 8", 2: "24-9 7-0"}),
    "VOPC": (4, {0: "31-25 8 24-17", 3: "16-9 7-0"}),
    "VOP1": (4, {0: "31-25 8 16-9", 3: "24-17 7-0"}),
    "SOP2": (4, {0: "31-24", 4: "23-0"}),
    "SOPK": (4, {0: "31-24", 1: "15-0", 4: "23-16"}),
    "SOP1": (4, {0: "31-24 15-8", 4: "23-16 7-0"}),
    "SOPC": (4, {0: "31-16", 4: "15-0"}),
    "SOPP": (4, {0: "31-16", 5: "15-0"}),
    "Branch": (4, {0: "31-16", 1: "15-0"}),
    "VOP3": (8, {0: "31-8 63-58 49 40", 6: "7-0 39-32 48-41 57-50"}),
    "VOPD": (8, {0: "31-25 8 24-17", 7: "63-56 7-0 16-9 55-49 40-32 48-41"}),
    "Memory": (8, {0: "31-16", 1: "15-0", 8: "63-32"}),
    "Wide memory": (8, {0: "31-8", 8: "7-0 63-32"}),
    "SMEM": (8, {0: "31-16", 1: "63-32", 9: "15-0"}),
}

# The bounds of an instruction's first two bytes, the generations and the class. The first counts.
_ROWS = [
    (0x0000, 0x7BFF, (1, 2, 3, 4), "VOP2"),
    (0x7C00, 0x7DFF, (1, 2, 3, 4), "VOPC"),
    (0x7E00, 0x7FFF, (1, 2, 3, 4), "VOP1"),
    (0xB000, 0xBDFF, (1, 2, 3, 4), "SOPK"),
    (0xBE00, 0xBEFF, (1, 2, 3, 4), "SOP1"),
    (0xBF00, 0xBF7F, (1, 2, 3, 4), "SOPC"),
    (0xBF82, 0xBF82, (1, 2), "Branch"),
    (0xBF84, 0xBF89, (1, 2), "Branch"),
    (0xBFA0, 0xBFA6, (3, 4), "Branch"),
    (0xBF00, 0xBFFF, (1, 2, 3, 4), "SOPP"),
    (0xC000, 0xC3FF, (1,), "SMEM"),
    (0xF400, 0xF7FF, (2, 3, 4), "SMEM"),
    (0xC800, 0xCBFF, (3, 4), "VOPD"),
    (0xD000, 0xD3FF, (1,), "VOP3"),
    (0xCC00, 0xCFFF, (2, 3, 4), "VOP3"),
    (0xD400, 0xD7FF, (2, 3, 4), "VOP3"),
    (0xC400, 0xC7FF, (4,), "Wide memory"),
    (0xD000, 0xD3FF, (4,), "Wide memory"),
    (0xE400, 0xE7FF, (4,), "Wide memory"),
    (0xEC00, 0xEFFF, (4,), "Wide memory"),
    (0xD800, 0xF3FF, (1, 2, 3, 4), "Memory"),
]


def _require(condition: bool, what: str) -> None:
    if not condition:
        raise ValueError(f"wrong {what}")


@dataclass
class _Stream:
    data: bytes
    position: int = 0

    def left(self) -> int:
        return len(self.data) - self.position

    def take(self, size: int) -> bytes:
        _require(0 <= size <= self.left(), "stream length")
        self.position += size
        return self.data[self.position - size : self.position]

    def number(self) -> int:
        value = shift = 0
        while (byte := self.take(1)[0]) & 0x80:
            value |= (byte & 0x7F) << shift
            shift += 7
        return value | byte << shift

    def difference(self) -> int:
        number = self.number()
        return -(number + 1) // 2 if number % 2 else number // 2


@dataclass
class _Symbol:
    name: int
    info: int
    other: int
    section: int
    value: int
    size: int

    def is_function(self) -> bool:
        return self.info & 15 == 2

    def is_descriptor(self) -> bool:
        return self.info & 15 == 1 and self.size == 64


def _name(strtab: bytes, offset: int) -> bytes:
    return strtab[offset : strtab.index(0, offset)]


def _pack_symbols(symbols: list[_Symbol]) -> bytes:
    return b"".join(_SYMBOL.pack(*astuple(symbol)) for symbol in symbols)


def _symbols(count: int, strtab: bytes, streams: list[_Stream]) -> list[_Symbol]:
    names, kinds, values, sizes = streams
    symbols, next_name = [], 0
    ends: dict[int, int] = {}
    for _ in range(count):
        name = (next_name + names.difference()) & _MASK
        next_name = name + len(_name(strtab, name)) + 1
        info, other, section = struct.unpack("<BBH", kinds.take(4))
        symbol = _Symbol(name, info, other, section, 0, sizes.number())
        alignment = 256 if symbol.is_function() else 64 if symbol.is_descriptor() else 1
        end = ends.get(section, 0) if section < 64 else 0
        symbol.value = (end + -end % alignment + values.difference()) & _MASK
        ends[section] = symbol.value + symbol.size
        symbols.append(symbol)
    return symbols


def _gnu_hash(name: bytes) -> int:
    value = 5381
    for byte in name:
        value = (value * 33 + byte) & 0xFFFFFFFF
    return value


def _sysv_hash(name: bytes) -> int:
    value = 0
    for byte in name:
        value = (value << 4) + byte
        value = (value ^ (value >> 24 & 0xF0)) & 0x0FFFFFFF
    return value


def _words(words: list[int], code: str = "I") -> bytes:
    return struct.pack(f"<{len(words)}{code}", *words)


def _gnu_table(hashes: list[int], first: int, count: int) -> bytes:
    """The table of symbols with these hashes, which start at index `first` of .dynsym."""
    bloom = [0] * (1 << (len(hashes) * 12 // 64).bit_length())
    buckets, chains = [0] * count, []
    for index, value in enumerate(hashes):
        bloom[value // 64 % len(bloom)] |= 1 << value % 64 | 1 << (value >> 26)
        buckets[value % count] = buckets[value % count] or first + index
        last = index + 1 == len(hashes) or hashes[index + 1] % count != value % count
        chains.append(value & ~1 | last)
    return _words([count, first, len(bloom), 26]) + _words(bloom, "Q") + _words(buckets + chains)


def _sysv_table(names: list[bytes]) -> bytes:
    count = len(names) + 1
    buckets, chains = [0] * count, [0] * count
    for index, name in enumerate(names, 1):
        bucket = _sysv_hash(name) % count
        chains[index], buckets[bucket] = buckets[bucket], index
    return _words([count, count, *buckets, *chains])


def _dynamic_tables(symbols: list[_Symbol], strtab: bytes) -> list[bytes]:
    """.dynsym, .dynstr, .gnu.hash and .hash."""
    strings, exported = bytearray(1), []
    for symbol in symbols:
        if symbol.info >> 4:
            exported.append(replace(symbol, name=len(strings)))
            strings += _name(strtab, symbol.name) + b"\0"
    dynstr = bytes(strings)
    undefined = [symbol for symbol in exported if not symbol.section]
    defined = [symbol for symbol in exported if symbol.section]
    hashes = {symbol.name: _gnu_hash(_name(dynstr, symbol.name)) for symbol in defined}
    buckets = max(1, len(defined) // 4)
    defined.sort(key=lambda symbol: hashes[symbol.name] % buckets)
    return [
        bytes(_SYMBOL.size) + _pack_symbols(undefined + defined),
        dynstr,
        _gnu_table([hashes[symbol.name] for symbol in defined], 1 + len(undefined), buckets),
        _sysv_table([_name(dynstr, symbol.name) for symbol in undefined + defined]),
    ]


def _ranges(cell: str) -> list[tuple[int, int]]:
    """The lowest bit and the width of each range in a cell of _CLASSES, last first."""
    bounds = [[int(bit) for bit in bits.split("-")] for bits in reversed(cell.split())]
    return [(bits[-1], bits[0] - bits[-1] + 1) for bits in bounds]


def _has_more(kind: str, word: int, generation: int) -> bool:
    def bits(high: int, low: int) -> int:
        return word % (2 << high) >> low

    extended = (0xFF, 0xF9, 0xFA) if generation == 1 else (0xFF, 0xF9, 0xFA, 0xE9, 0xEA)
    match kind:
        case "VOP2":
            opcodes = (0x17, 0x18, 0x24, 0x25) if generation == 1 else (0x2C, 0x2D, 0x37, 0x38)
            return bits(8, 0) in extended or bits(31, 25) in opcodes
        case "VOPC" | "VOP1":
            return bits(8, 0) in extended
        case "SOP2" | "SOPC":
            return 0xFF in (bits(7, 0), bits(15, 8))
        case "SOP1":
            return bits(7, 0) == 0xFF
        case "VOP3" if generation > 1:
            return bits(40, 32) in extended or 0xFF in (bits(49, 41), bits(58, 50))
        case "VOPD":
            literal = 0xFF in (bits(8, 0), bits(40, 32))
            return literal or bits(25, 22) in (1, 2) or bits(21, 17) in (1, 2)
    return kind == "Wide memory"


def _instructions(generation: int, streams: list[_Stream]) -> bytes:
    rows = [(low, high, kind) for low, high, known, kind in _ROWS if generation in known]
    layouts = {
        kind: [(streams[index], _ranges(cell)) for index, cell in cells.items()]
        for kind, (_, cells) in _CLASSES.items()
    }
    text, opcodes = bytearray(), streams[0]
    while opcodes.left():
        start = opcodes.data[opcodes.position : opcodes.position + 2]
        key = int.from_bytes(start.ljust(2, b"\0"), "big")
        kind = next((kind for low, high, kind in rows if low <= key <= high), "SOP2")
        word = 0
        for stream, ranges in layouts[kind]:
            value = int.from_bytes(stream.take(sum(width for _, width in ranges) // 8), "big")
            for low, width in ranges:
                word |= value % (1 << width) << low
                value >>= width
        text += word.to_bytes(_CLASSES[kind][0], "little")
        if _has_more(kind, word, generation):
            text += streams[1].take(4)
    return bytes(text)


def _restore_descriptors(content: bytearray, symbols: list[_Symbol]) -> None:
    function = None
    for symbol in symbols:
        if symbol.is_function():
            function = symbol
        elif symbol.is_descriptor() and function:
            if symbol.value + 24 <= len(content):
                (entry,) = struct.unpack_from("<Q", content, symbol.value + 16)
                entry += function.value - symbol.value
                struct.pack_into("<Q", content, symbol.value + 16, entry & _MASK)
            function = None


def _unfilter(form: _Stream, size: int) -> bytes:
    generation = form.take(1)[0]
    if generation == 0:
        return form.take(form.left())
    _require(generation <= 4, "generation")
    (strtab_offset, strtab_size), *parts = [(form.number(), form.number()) for _ in range(7)]
    lengths = [form.number() for _ in range(15)]
    rest, *streams = [_Stream(form.take(length)) for length in lengths]

    content = bytearray()
    for offset, length in sorted(part for part in parts if part[1]):
        content += rest.take(offset - len(content)) + bytes(length)
    content += rest.take(size - len(content))

    strtab = bytes(content[strtab_offset : strtab_offset + strtab_size])
    symbols = _symbols(parts[0][1] // _SYMBOL.size, strtab, streams[:4])
    text = _instructions(generation, streams[4:])
    built = [_pack_symbols(symbols), text, *_dynamic_tables(symbols, strtab)]
    for (offset, length), part in zip(parts, built, strict=True):
        if length:
            _require(len(part) == length, "part length")
            content[offset : offset + length] = part
    _require(not any(stream.left() for stream in [form, rest, *streams]), "stream length")
    _restore_descriptors(content, symbols)
    return bytes(content)


def _decompress(record: bytes, prefix: bytes) -> bytes:
    dictionary = zstandard.ZstdCompressionDict(prefix, zstandard.DICT_TYPE_RAWCONTENT)
    decoder = zstandard.ZstdDecompressor(dictionary if prefix else None)
    return decoder.decompress(record[_RECORD.size :], allow_extra_data=False)


def decode(data: bytes, offset: int, size: int, original_size: int) -> bytes:
    """The object whose record is the `size` bytes at `offset` of the archive `data`."""
    _, base_offset, base_size = _RECORD.unpack_from(data, offset)
    prefix = b""
    if base_offset or base_size:
        _require(base_offset + base_size <= offset, "place of the base")
        _require(_RECORD.unpack_from(data, base_offset)[1:] == (0, 0), "base of a base")
        prefix = _decompress(data[base_offset : base_offset + base_size], b"")
    form = _decompress(data[offset : offset + size], prefix)
    _require(len(prefix) + len(form) <= 2 * original_size + 65536, "size of the forms")
    _require(original_size <= 4 * len(form), "size of the form")
    content = _unfilter(_Stream(form), original_size)
    _require(len(content) == original_size, "size")
    return content
