"""Stack, concat, split, unstack, gather and scatter, as one move between a whole and its pieces.

On any axis, the whole is `rows` rows, and each row holds one chunk from every piece in turn.
"""

from __future__ import annotations

from collections.abc import Callable

from .binding import Kernel, family
from .moves import (
    PARALLEL_BYTES,
    STREAM_BYTES,
    finish_streaming,
    move,
    parts_for,
    stream,
)
from .native import Pointer, View, Words, call_address, inlined, local
from .shuffles import MAX_PIECES, lanes_for, shuffler
from .strided import (
    copy_strided,
    count_of,
    is_packed,
    item_mover,
    run_mover,
    width_family,
    width_variant,
)
from .threads import run_parts

_SHORT_CHUNK = 512  # Up to here finding a chunk costs as much as copying it, so loops specialise.
_TILE_PIECES, _TILE_ROWS = 16, 64  # The lines that a tile touches stay in the first cache.
_SHUFFLED_ROWS = 256  # A few steps of the widest shuffle, which needs at least one whole step.
_COUNTS = MAX_PIECES - 1


class Pieces(Pointer):
    whole: int
    rows: int
    count: int
    base: int  # Piece p is packed at `base + picks[p] * step`.
    step: int
    picks: Words  # Null for 0, 1, 2, ...
    chunk: int  # Bytes, if all chunks are alike.
    starts: Words  # Else `count + 1` byte offsets into a row of the whole.
    joining: int  # Whether the pieces are the source.


@inlined
def set_pieces(job: Pieces, count: int, base: int, step: int, picks: Words, chunk: int) -> None:
    """Describe joining pieces of one row each; the caller changes what differs."""
    job.count, job.base, job.step, job.picks, job.chunk = count, base, step, picks, chunk
    job.rows = job.joining = 1
    job.starts = Words(0)


@inlined
def _piece(job: Pieces, number: int) -> int:
    return job.base + (job.picks[number] if job.picks else number) * job.step


@inlined
def _start(job: Pieces, number: int) -> int:
    return job.starts[number] if job.starts else number * job.chunk


@Kernel
def _runs(job: Pieces, part: int, parts: int) -> None:
    """Walk the whole in order. Parts are ranges of bytes, so a few huge chunks divide too."""
    pitch = _start(job, job.count)
    total = job.rows * pitch
    position = (total // parts * part) & -64
    end = total if part + 1 == parts else (total // parts * (part + 1)) & -64
    row, within = divmod(position, pitch)
    number, last = 0, job.count - 1
    while number < last:
        middle = (number + last + 1) >> 1
        if _start(job, middle) <= within:
            number = middle
        else:
            last = middle - 1
    within -= _start(job, number)
    while position < end:
        chunk = _start(job, number + 1) - _start(job, number)
        count = min(chunk - within, end - position)
        piece, whole = _piece(job, number) + row * chunk + within, job.whole + position
        target, source = (whole, piece) if job.joining else (piece, whole)
        if total >= STREAM_BYTES and count > _SHORT_CHUNK:
            stream(target, source, count)
        else:
            move(target, source, count)
        position, within, number = position + count, 0, number + 1
        if number == job.count:
            row, number = row + 1, 0
    if total >= STREAM_BYTES:
        finish_streaming()


@width_family
def _short_row(variant: int) -> Callable[..., None]:
    move_item = item_mover(variant)

    def task(job: Pieces, part: int, parts: int) -> None:
        whole, base, step, picks, chunk = job.whole, job.base, job.step, job.picks, job.chunk
        numbers = range(job.count * part // parts, job.count * (part + 1) // parts)
        if job.joining:
            for number in numbers:
                move_item(whole + number * chunk, base + picks[number] * step, chunk)
        else:
            for number in numbers:
                move_item(base + picks[number] * step, whole + number * chunk, chunk)

    return task


@width_family
def _short_tiles(variant: int) -> Callable[..., None]:
    move_run = run_mover(variant)

    def task(job: Pieces, part: int, parts: int) -> None:
        chunk, rows = job.chunk, job.rows
        pitch = chunk * job.count
        across = (job.count + _TILE_PIECES - 1) // _TILE_PIECES
        tiles = (rows + _TILE_ROWS - 1) // _TILE_ROWS * across
        to_step, at_step = (pitch, chunk) if job.joining else (chunk, pitch)
        for tile in range(tiles * part // parts, tiles * (part + 1) // parts):
            top, left = tile // across * _TILE_ROWS, tile % across * _TILE_PIECES
            for number in range(left, min(left + _TILE_PIECES, job.count)):
                whole = job.whole + top * pitch + number * chunk
                piece = _piece(job, number) + top * chunk
                to, at = (whole, piece) if job.joining else (piece, whole)
                move_run(to, to_step, at, at_step, min(_TILE_ROWS, rows - top), chunk)

    return task


@family(2 * 4 * _COUNTS)
def _interleaved(variant: int) -> Callable[..., None]:
    count, item = 2 + variant % _COUNTS, 1 << variant // _COUNTS % 4
    joining = variant >= 4 * _COUNTS
    shuffle, lanes = shuffler(count, item, joining), lanes_for(item, joining)

    def task(job: Pieces, part: int, parts: int) -> None:
        steps = job.rows // lanes
        first, stop = steps * part // parts * lanes, steps * (part + 1) // parts * lanes
        table = local(MAX_PIECES)
        for number in range(count):
            table[number] = _piece(job, number) + first * item
        shuffle(job.whole + first * count * item, table, (stop - first) // lanes)
        if part + 1 == parts and stop < job.rows:  # The last step overlaps the one before it.
            for number in range(count):
                table[number] = _piece(job, number) + (job.rows - lanes) * item
            shuffle(job.whole + (job.rows - lanes) * count * item, table, 1)

    return task


_runs_task, _interleaved_task = _runs.address, _interleaved.address


@Kernel
def transfer(job: Pieces, in_order: int) -> None:
    """Do the move. `in_order` is for pieces that may repeat as targets, where the last wins."""
    chunk, count = job.chunk, job.count
    total = job.rows * _start(job, count)
    if total == 0:
        return
    width = width_variant(chunk)
    if not job.starts and not job.picks and job.rows == 1 and job.step == chunk:
        job.count, job.chunk = 1, total
        task = _runs_task()
    elif job.starts or chunk > _SHORT_CHUNK or (job.rows == 1 and not job.picks):
        task = _runs_task()
    elif job.rows == 1:
        task = _short_row(width)
    elif 0 < width < 5 and 2 <= count <= MAX_PIECES and job.rows >= _SHUFFLED_ROWS:
        task = _interleaved_task((job.joining * 4 + width - 1) * _COUNTS + count - 2)
    else:
        task = _short_tiles(width)
    if in_order or total < PARALLEL_BYTES:
        call_address(task, job, 0, 1)
    else:
        run_parts(task, job, parts_for(total))


@Kernel
def _copy_long(target: int, source: int, count: int) -> None:
    job = local(Pieces)
    set_pieces(job, 1, source, count, Words(0), count)
    job.whole = target
    transfer(job, 0)


@inlined
def copy_bytes(target: int, source: int, count: int) -> None:
    if count < PARALLEL_BYTES:
        move(target, source, count)
    else:
        _copy_long(target, source, count)


@inlined
def pack(target: int, source: View) -> None:
    """Copy `source` to `target` in C order."""
    if is_packed(source):
        copy_bytes(target, source.data, count_of(source.rank, source.dims) * source.itemsize)
    else:
        copy_strided(target, 0, source)
