"""NumPy's functions, against NumPy. `x` is a matrix with free rows, `v` a row, `k` its indices."""

import numpy as np
import pytest

import tensorarray
from tensorarray.frontends.python.numpy.table import ENTRIES
from tests.support.functions import assert_compiles, floats, integers

CASES = {
    "promotion": """
        x.astype("float32") * 2.5; x.astype("float32") * np.float64(2); k.astype("int8") + 3
        k.astype("int8") * 0.5; k.astype("uint8") + k.astype("int8"); k / 2; (k > 0) + (k > 1)
        x.astype("float32") * len(x); k.astype("int8") < len(x) * 100; x.astype("float16") + 1
        np.float32(2) * len(x); np.where(x > 0, x.astype("float32"), 0); (k > 0).sum(); k**2
        k.astype("int8").sum(); np.sqrt(k.astype("int16")); k // (k - 1); k % (k - 2); -k // 3
        np.add(k, k, dtype="float32"); np.float32(x); np.int32(v[0] * 9); x * 1j; ~k; ~(k > 1)
        np.maximum(k > 0, k > 2); np.array([len(x), 2.5]); np.array([v[0], 1], "float32")
    """,
    "ufuncs": """
        np.exp(x); np.exp2(x); np.expm1(x); np.log(x); np.log2(x); np.log10(x); np.log1p(x)
        np.square(x); np.hypot(x, v); np.sin(x); np.cos(x); np.tan(x); np.arcsin(x); np.arccos(x)
        np.arctan(x); np.arctan2(x, v); np.sinh(x); np.cosh(x); np.tanh(x); np.arcsinh(x)
        np.arccosh(x); np.arctanh(x); np.copysign(x, v); np.sign(x); np.floor(x); np.ceil(k)
        np.trunc(x); np.rint(x); np.fmod(x, v); x % v; x // v; k & 3; k | 4; k ^ 1; k << 2; k >> 1
        np.isnan(np.log(x)); np.isinf(x); np.isfinite(k); abs(x) ** v; np.float_power(k, 2)
        np.logaddexp(x, v); np.logaddexp(-np.inf * abs(x), -np.inf); np.fmax(np.log(x), v); +x
        np.fmin(v, np.log(x)); np.reciprocal(x); np.cbrt(x); np.signbit(x); np.heaviside(k, 0.5)
        np.deg2rad(x); np.degrees(x); np.logical_and(x > 0, v); np.logical_xor(k, 1); np.fabs(k)
        np.logical_not(k); np.logical_or(k, 0); np.divmod(k, 3); np.subtract.outer(v, k)
        np.clip(x, -0.5, None); x.clip(max=0.1); np.round(x, 2); np.nan_to_num(np.log(x * 0))
        np.isclose(x, v); np.allclose(x, x); np.sinc(x); np.angle(x + 1j); (x * 1j).imag; x.real
        np.conj(x * 1j); np.exp(x, out=np.empty_like(x)); np.where(k > 1)
    """,
    "corners": """
        np.isclose(k.astype("uint8"), 3, atol=2); np.linspace(-5, 2, len(x) + 2, dtype=int)
        np.average(k.astype("int8") + 90, weights=k.astype("int8") + 2); np.median(np.log(x * 0), 0)
        np.median(np.where(x > 0, np.inf, x), 1); np.unique(np.log(x), return_counts=True)
        np.nanmean(np.tile(k, 130).astype("int8")); np.nan_to_num(np.log(x) + 1j, nan=3)
        np.unique(np.log(x), True, True); np.isclose(k[0], np.uint8(3)); np.isclose(x, len(x))
        np.convolve(v, np.log(x).ravel()); np.interp(k, [0, 0, 2, 2, 3], [1, 2, np.inf, 4, 5])
        np.vecdot(k.astype("int8"), k.astype("int8"))
    """,
    "indexing": """
        x[-1]; x[:, 1]; x[::-1, ::2]; x[..., None, 1:]; x[k[0] % len(x)]; x[:, k]; x[x > 0]
        x[x[:, 0] > 0]; x[np.arange(len(x)), k]; x[0, [2, 1]]; x[None][:, [0], 1:, None]
        np.stack([x, x])[0, :, [1, 2]]; np.stack([x, x], 1)[:, [[0], [1]], [1, 3]]; v[k[:, None]]
        x[: len(x) // 2]; x[len(x) - 1 :]; np.take(x, k, 1); np.take(x, k); v.take(k[0]); x[[]]
        np.take_along_axis(x, k[:, None], 1); np.argwhere(x > 0); np.flatnonzero(k); x.nonzero()
        np.unravel_index(x.argmax(), x.shape); np.tril(x, -1); np.triu(x); np.diag(v, 1)
        np.diag(x); x.diagonal(1); x.trace(); (1.5, 2.5, 3.5, 4.5)[k[0]]; [v, -v][k[0] % 2]
    """,
    "layout": """
        x.T; x.reshape(-1, 2, 2); x.ravel(); x.flatten(); np.moveaxis(x[None], 0, -1); x.mT
        x.swapaxes(0, 1); np.expand_dims(x, (0, 2)); x[:, None].squeeze(1); np.flip(x)
        np.atleast_2d(v); np.broadcast_to(v, x.shape); np.split(x, 2, 1); np.array_split(x, 3)[1]
        np.split(v, [1, 3]); np.stack([x, x + 1], -1); np.concatenate([x, k[:, None]], 1)
        np.concatenate([x, v], None); np.hstack([v, k]); np.vstack([x, v]); np.append(k, 7)
        np.column_stack([k, x]); np.tile(x, 2); np.tile(v, (len(x), 2)); np.repeat(x, 2, 0)
        np.repeat(x, k, 0); np.roll(x, 1, 0); np.roll(x, -k[0]); np.pad(x, ((1, len(x)), (0, 2)))
        np.pad(v, 2, "reflect"); np.meshgrid(v, k); np.zeros_like(x, int); np.ones(x.shape)
        np.full((len(x), 2), v[0]); np.arange(len(x)); np.arange(1, len(x), 2.5); np.eye(len(x))
        np.linspace(0, v[0], len(x)); np.array(x, ndmin=3); np.size(x); x.nbytes; np.fliplr(x)
        np.lib.stride_tricks.sliding_window_view(x, 2, 1); np.array(k.tolist())
        np.unstack(x, axis=1)
    """,
    "reductions": """
        x.sum(); x.sum(0); x.prod(-1, keepdims=True); x.max(); np.amin(x, 0); x.mean((0, 1))
        k.mean(); x.var(0); x.std(axis=1, ddof=1); x.argmax(); x.argmin(1, keepdims=True)
        (x > 0).argmax(1); (x > 0).any(0); k.all(); x.cumsum(); np.cumprod(x, 1); np.ptp(x)
        np.add.reduce(x); np.maximum.accumulate(x); np.logaddexp.reduce(x, 1); np.count_nonzero(k)
        np.nansum(np.log(x), 0); np.nanmean(np.log(x)); np.average(x, 1, abs(v)); np.diff(x, axis=0)
        np.diff(k, prepend=0); np.array_equal(k, k[:1]); x[x > 9].max(initial=-1); (x > 0).max()
        np.sort(x, 0); np.argsort(k, kind="stable"); np.sort(x, None); np.median(x, 0)
        np.percentile(x, [10, 75]); np.searchsorted(np.sort(v), x); np.isin(k, [1, 3])
        np.unique(k, True, True, True); np.bincount(k, minlength=2); np.interp(x, np.sort(v), v)
        np.convolve(x[:, 0], v); np.convolve(x[:, 0], v, "same"); np.convolve(v, k, "valid")
        np.correlate(x.ravel(), v, "same"); np.correlate(k, v, "full"); np.sort(np.partition(v, 2))
    """,
    "algebra": """
        x @ v; x.T @ x; np.dot(v, v); x.dot(2); np.dot(x, np.stack([x.T, x.T])); np.inner(x, v)
        np.outer(k, v); np.vdot(x, x); np.vecdot(x, v); np.einsum("ij,kj", x, x); k @ k
        np.einsum("...j,j->...", x, v); np.tensordot(x, x, ([0], [0])); np.kron(x, v)
        np.cross(x[:, :3], v[1:]); np.linalg.inv(s); np.linalg.solve(s, v); np.linalg.solve(s, x.T)
        np.linalg.det(s); np.linalg.slogdet(s).logabsdet; np.linalg.cholesky(s); np.linalg.pinv(x)
        np.linalg.eigvalsh(s); abs(np.linalg.qr(s).R); np.linalg.svd(x)[1]; np.linalg.norm(x)
        np.linalg.norm(x, axis=1); np.linalg.norm(v, 1); np.linalg.norm(x, np.inf)
        np.linalg.norm(x, 2); np.linalg.norm(v, 3); np.linalg.matrix_power(s, -3)
        np.linalg.multi_dot([x, s, v])
    """,
    "others": """
        x[np.ix_(k * 0, [1, 2])]; np.block([[s, v[:, None]]])
        np.delete(x, 0, 1); np.delete(v, k); np.insert(x, 1, 5, 1); np.insert(x, -1, v, 0)
        np.select([x > 1, x < 0], [x, -x]); np.nanmax(np.log(x), 0); np.nanmin(k); np.cov(s)
        np.digitize(x, [0, 1]); np.digitize(k, [2, 1], True); np.cov(v); np.linalg.lstsq(x, k)
        np.linalg.lstsq(s, s); np.apply_along_axis(np.cumsum, 0, x); np.insert(k, 0, [7, 8])
        np.array([x[i, j] for i, j in np.ndindex(x.shape)])
    """,
    "fourier": """
        np.fft.fft(x); np.fft.ifft(x, axis=0); np.fft.rfft(x, 6); np.fft.irfft(np.fft.rfft(x))
        np.fft.fft2(x, norm="ortho"); np.fft.irfft(x, 5, norm="forward"); np.fft.fftshift(x)
        np.fft.rfftn(x); np.fft.ifftshift(x, 0); np.fft.fftfreq(len(x), 0.5)
        np.fft.rfft(x.astype("float32")); np.fft.rfftfreq(len(x))
    """,
}
UPDATES = """
    y[0] = 1; y[:, 1] = k; y[-1, ::2] = v[:2]; y[y > 0] = 0; y[y > 0] *= 2; y[:, [1, 3]] = x[:, :2]
    y[np.arange(len(y)), k] += 1; y[...] = v; y[1:] = y[:-1]; y += v; y.T[0] -= 1; y.fill(2)
    y[0] = v[None]; y[y[:, 0] > 0, 1:] = v[1:]; np.add.at(y[0], k, 1); y.sort(0); y[0, 0] = True
    np.fill_diagonal(y[:1, :1], 5); np.copyto(y, v); np.put_along_axis(y, k[:, None], 9, 1)
    np.multiply(y, 2, y); np.maximum.at(y, (0, k), v[0])
"""
INPUTS = {"x": "float64[?, 4]", "v": "float64[4]", "k": "int64[?]"}
CALLS = [(floats(rows, 4), floats(4, seed=rows), integers(4, rows)) for rows in (1, 2, 7)]


def parts(text):
    return [x.strip() for line in text.splitlines() for x in line.split(";") if x.strip()]


def defined(folder, lines):
    """Return a function with this body, from a file of its own."""
    path = folder / "case.py"
    body = "".join(f"    {line}\n" for line in ["s = x.T @ x + np.eye(4)", *lines])
    path.write_text(f"import numpy as np\ndef f(x, v, k):\n{body}")
    scope = {}
    exec(compile(path.read_text(), str(path), "exec"), scope)
    return scope["f"]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("family", CASES)
def test_expressions(family, tmp_path):
    lines = ["return {", *(f"    {x!r}: {x}," for x in parts(CASES[family])), "}"]
    assert_compiles(defined(tmp_path, lines), INPUTS, CALLS)


def test_updates(tmp_path):
    steps = [["y = x.copy()", x, f"found[{x!r}] = y"] for x in parts(UPDATES)]
    lines = ["found = {}", *(line for step in steps for line in step), "return found"]
    assert_compiles(defined(tmp_path, lines), INPUTS, CALLS)


def test_every_name_in_the_table_is_numpys():
    for name in ENTRIES:
        owner = np
        for part in name.split("."):
            owner = getattr(owner, part, None) or getattr(np.random.Generator, part)


def test_draws_follow_the_models_seed_and_their_distributions():
    generator = np.random.default_rng()

    def draw(p):
        picks = np.random.choice(3, 4000, p=p)
        order = generator.permutation(6)
        return np.random.normal(2, 3, 4000), picks, order, np.random.randint(2, 5, 100)

    model = tensorarray.compile(draw, example={"p": np.array([0.2, 0.0, 0.8])})
    model.seed(1)
    noise, picks, order, counts = model([0.2, 0.0, 0.8])
    assert abs(noise.mean() - 2) < 0.2 and abs(noise.std() - 3) < 0.2
    np.testing.assert_allclose(np.bincount(picks) / 4000, [0.2, 0, 0.8], atol=0.03)
    assert sorted(order) == list(range(6)) and set(counts) == {2, 3, 4}
    assert not np.array_equal(model([0.2, 0.0, 0.8])[0], noise)
    model.seed(1)
    np.testing.assert_array_equal(model([0.2, 0.0, 0.8])[0], noise)
