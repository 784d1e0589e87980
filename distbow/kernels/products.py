"""Descriptor-word products in small integers, with a bound on their error.

Integer dot-product instructions do four (8 bits, VNNI) or two (16 bits, elsewhere) times the work
of float32 ones. With x = x' + e and w = w' + f, where x' and w' are the rounded vectors,

    |x.w - x'.w'| <= |x| |f| + |e| |w'|.

Callers use this bound to shortlist words and then compute exactly, so their results do not depend
on which instructions ran.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

from distbow.kernels.lanes import (
    WIDTH,
    Lanes,
    address,
    broadcast,
    call_llvm,
    kernel,
    largest,
    load,
    multiply_add,
    padded,
    round_even,
    splat,
    total,
)

_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(
    ","
)
_AVX512 = "+avx512bw" in _FEATURES
_BYTES = ("+avx512vnni" if _AVX512 else "+avxvnni") in _FEATURES
_DEPTH = 4 if _BYTES else 2  # components in one 32-bit slot
_SHIFT = 128 if _BYTES else 0  # the 8-bit instruction wants one operand unsigned
_SLOTS = 16 if _AVX512 else 8  # slots in a register
_COLUMNS = 4 if _AVX512 else 2  # registers of words in a tile, which with ROWS fills them all
_PANEL = _SLOTS * _COLUMNS
_INT, _INDEX = ir.IntType(32), ir.IntType(64)
_SUMS = ir.VectorType(_INT, _SLOTS)

#: Descriptors that `score_rows` takes at once.
ROWS = 6
#: Words are padded to a multiple of this, with infinite scores.
WORD_BLOCK = 64


class PackedWords(NamedTuple):
    """Rounded words in the order that this processor reads them. Never store or send one."""

    panels: np.ndarray  # (n_panels, n_features / depth, panel) slots
    starts: np.ndarray  # each word's initial sum, which undoes the unsigned shift
    scales: np.ndarray
    biases: np.ndarray
    limit: np.float32  # the largest integer used
    error: np.float32  # max |f|
    radius: np.float32  # max |w'|


def pack_words(words: np.ndarray, biases: np.ndarray) -> PackedWords:
    """Prepare (n_words, n_features) words, already padded to whole lanes, for `score_rows`."""
    n_words, n_features = words.shape
    limit = 127 if _BYTES else math.isqrt((2**31 - 1) // n_features)
    extra = padded(n_words, WORD_BLOCK) - n_words
    exact = np.pad(words.astype(np.float64), ((0, extra), (0, 0)))
    scales = np.maximum(np.abs(exact).max(axis=1) / limit, 1e-30).astype(np.float32)
    integers = np.rint(exact / scales[:, None])
    rounded = integers * scales[:, None]
    slots = integers.astype(np.int8 if _BYTES else np.int16).view(np.int32)
    return PackedWords(
        np.ascontiguousarray(slots.reshape(-1, _PANEL, slots.shape[1]).transpose(0, 2, 1)),
        (-_SHIFT * integers.sum(axis=1)).astype(np.int32),
        scales,
        np.pad(biases.astype(np.float32), (0, extra), constant_values=np.inf),
        np.float32(limit),
        np.float32(np.linalg.norm(exact - rounded, axis=1).max()),
        np.float32(np.linalg.norm(rounded, axis=1).max()),
    )


@intrinsic
def _store_integers(_: Any, slots: Any, offset: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        narrow = ir.VectorType(ir.IntType(32 // _DEPTH), WIDTH)
        integers = builder.fptosi(values[2], ir.VectorType(_INT, WIDTH))
        target = address(context, builder, slots, values[0], values[1], narrow)
        builder.store(builder.trunc(integers, narrow), target, align=4)

    return types.void(slots, types.intp, Lanes), generate


def _add_products(builder: Any, sums: Any, descriptor: Any, words: Any) -> Any:
    if _BYTES:
        name = f"llvm.x86.avx512.vpdpbusd.{32 * _SLOTS}"
        return call_llvm(builder, name, _SUMS, sums, descriptor, words)
    # LLVM turns this pattern into one multiply-and-add-pairs instruction where there is one.
    shorts, wide = (ir.VectorType(ir.IntType(bits), 2 * _SLOTS) for bits in (16, 32))
    products = builder.mul(
        *(builder.sext(builder.bitcast(operand, shorts), wide) for operand in (descriptor, words))
    )
    even, odd = (
        builder.shuffle_vector(products, products, _SUMS(list(range(first, 2 * _SLOTS, 2))))
        for first in (0, 1)
    )
    return builder.add(sums, builder.add(even, odd))


@intrinsic
def _score_panel(_: Any, packed: Any, panel: Any, slots: Any, scales: Any, scores: Any) -> Any:
    """Score ROWS descriptors against one panel of words, with every running sum in a register."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        floats = ir.VectorType(ir.FloatType(), _SLOTS)
        arrays = {
            **{
                name: (packed[i], builder.extract_value(values[0], i))
                for i, name in enumerate(packed.fields)
            },
            "slots": (slots, values[2]),
            "row_scales": (scales, values[3]),
            "scores": (scores, values[4]),
        }

        def at(name: str, of: Any, *terms: Any) -> Any:
            offset = _INDEX(0)
            for term in terms:
                offset = builder.add(offset, _INDEX(term) if isinstance(term, int) else term)
            return address(context, builder, *arrays[name], offset, of=of)

        def read(name: str, of: Any, *terms: Any) -> Any:
            return builder.load(at(name, of, *terms), align=4)

        def row_length(name: str) -> Any:
            array_type, array = arrays[name]
            shape = context.make_array(array_type)(context, builder, array).shape
            return builder.extract_value(shape, 1)

        depth, first = row_length("slots"), builder.mul(values[1], _INDEX(_PANEL))
        columns = range(0, _PANEL, _SLOTS)
        sums = {
            (row, column): cgutils.alloca_once_value(builder, read("starts", _SUMS, first, column))
            for row in range(ROWS)
            for column in columns
        }
        with cgutils.for_range(builder, depth) as loop:
            step = builder.mul(first, depth), builder.mul(loop.index, _INDEX(_PANEL))
            words = {column: read("panels", _SUMS, *step, column) for column in columns}
            for row in range(ROWS):
                slot = read("slots", _INT, builder.mul(depth, _INDEX(row)), loop.index)
                descriptor = broadcast(builder, slot, _SLOTS)
                for column in columns:
                    running = builder.load(sums[row, column])
                    running = _add_products(builder, running, descriptor, words[column])
                    builder.store(running, sums[row, column])
        for (row, column), running in sums.items():
            row_scale = broadcast(builder, read("row_scales", ir.FloatType(), row), _SLOTS)
            scale = builder.fmul(row_scale, read("scales", floats, first, column))
            product = builder.fmul(builder.sitofp(builder.load(running), floats), scale)
            start = builder.mul(row_length("scores"), _INDEX(row))
            builder.store(
                builder.fsub(read("biases", floats, first, column), product),
                at("scores", floats, start, first, column),
                align=4,
            )

    return types.void(packed, types.intp, slots, scales, scores), generate


@kernel
def score_buffers(packed: PackedWords) -> tuple[np.ndarray, ...]:
    """Zeroed `(rows, slots, scales, scores, bounds)` for `score_rows`."""
    depth = packed.panels.shape[1]
    return (
        np.zeros((ROWS, depth * _DEPTH), np.float32),
        np.zeros((ROWS, depth), np.int32),
        np.zeros(ROWS, np.float32),
        np.zeros((ROWS, len(packed.biases)), np.float32),
        np.zeros(ROWS, np.float32),
    )


@kernel
def score_rows(packed: PackedWords, buffers: tuple[np.ndarray, ...]) -> None:
    """Set scores[r, j] to within bounds[r] of biases[j] - rows[r] . words[j]."""
    rows, slots, scales, scores, bounds = buffers
    n_features = rows.shape[1]
    for row in range(ROWS):
        start = row * n_features
        peak, energy, lost = splat(1e-30), splat(0), splat(0)
        for offset in range(start, start + n_features, WIDTH):
            peak = max(peak, abs(load(rows, offset)))
        scale = scales[row] = largest(peak) / packed.limit
        inverse = np.float32(1) / scale
        for offset in range(start, start + n_features, WIDTH):
            exact = load(rows, offset)
            integers = round_even(exact * inverse)
            _store_integers(slots, offset // _DEPTH, integers + _SHIFT)
            error = multiply_add(integers, -scale, exact)
            energy, lost = multiply_add(exact, exact, energy), multiply_add(error, error, lost)
        norm = math.sqrt(total(energy))
        rounding = 1e-6 * (norm + packed.radius) ** 2
        bounds[row] = norm * packed.error + math.sqrt(total(lost)) * packed.radius + rounding
    for panel in range(len(packed.panels)):
        _score_panel(packed, panel, slots, scales, scores)
