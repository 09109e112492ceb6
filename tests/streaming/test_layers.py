"""Each kind of layer, streamed, against PyTorch on the whole clip."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import tensorarray
from tests.support.pieces import as_list, assert_streams, in_pieces
from tests.support.sampling import sampled


class Net(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


torch.manual_seed(0)
WINDOW, TABLE, TRIANGLE = torch.hann_window(16), torch.randn(2, 64), torch.ones(64, 64).tril()
ENCODER_LAYER = nn.TransformerEncoderLayer(2, 1, 4, batch_first=True, layer_norm_eps=1.0)


def chomped(x, conv):
    return x + conv(x)[:, :, : -conv.padding[0]].relu()


def cropped(x, conv):
    y = conv(x)
    return y + x[..., -y.shape[-1] :]


def centred(x, conv):
    y = conv(x)
    cut = (x.shape[-1] - y.shape[-1]) // 2
    return y + x[..., cut : cut + y.shape[-1]]


def to_a_multiple(x):
    length = x.shape[-1]
    if length % 4:
        x = F.pad(x, (0, 4 - length % 4))
    frames = x.reshape(x.shape[0], 2, -1, 4)
    return (frames * frames.sum(-1, keepdim=True)).flatten(2)[..., :length]


def u_net(x, down, up):
    return x + up(down(F.pad(x, (0, x.shape[-1] % 2))).tanh())[..., : x.shape[-1]]


def spectral(x, **options):
    spectrum = torch.stft(x[:, 0], 16, 4, window=WINDOW, return_complex=True)
    return torch.istft(spectrum * spectrum.abs().sigmoid(), 16, 4, window=WINDOW, **options)[
        :, None
    ]


def recurrent(x, layer):
    y, state = layer(x.permute(2, 0, 1))
    return y.permute(1, 2, 0), *as_tuple(state)


def as_tuple(x):
    return x if isinstance(x, tuple) else (x,)


def by_hand(x):
    h, listed, filled = x[..., 0], [], torch.zeros_like(x)
    for t in range(x.shape[-1]):
        h = torch.tanh(0.9 * h + x[..., t])
        listed.append(h)
        filled[..., t] = 2 * h
    return torch.stack(listed, -1), filled, h


def feedback(x):
    y = torch.zeros_like(x)
    y[..., 0] = x[..., 0]
    for t in range(1, x.shape[-1]):
        y[..., t] = x[..., t] - x[..., t - 1] + 0.9 * y[..., t - 1]
    return y


def by_frames(x):
    h, parts = torch.zeros(x.shape[0], 2, 1), []
    for start in range(0, x.shape[-1] - 5, 3):
        h = 0.5 * h + x[..., start : start + 6].sum(-1, keepdim=True)
        parts.append(h * x[..., start : start + 3])
    return torch.cat(parts, -1)


def shifted_by_assignment(x):
    y = torch.zeros_like(x)
    y[..., 2:] = x[..., :-2]
    y[:, 0, :-1] += x[:, 1, 1:]
    return y


def attend(x, mask):
    steps = x.transpose(1, 2)
    places = torch.arange(steps.shape[1])
    seen = mask(places[:, None], places[None])
    return F.scaled_dot_product_attention(steps, steps.sin(), steps, seen).transpose(1, 2)


def written_out(x, hide):
    scores = hide(x.transpose(1, 2) @ x.cos() / 2, x.shape[-1])
    return torch.einsum("bqk,bck->bcq", scores.softmax(-1), x)


def causal(x):
    steps = x.transpose(1, 2)[:, None]
    return F.scaled_dot_product_attention(steps, steps, steps, is_causal=True)[:, 0].mT


def merged_with_batch(x, dense, conv):
    rows = x.transpose(1, 2).reshape(-1, 2)
    later = conv(x).transpose(1, 2).reshape(-1, 2)
    return (dense(rows) + later).reshape(x.shape[0], -1, 2).transpose(1, 2)


def two_dims(x, *layers):
    return nn.Sequential(*layers)(x[:, None].expand(-1, 2, -1, -1)).flatten(1, 2)


def multi_head(x, layer):
    steps, n = x.permute(2, 0, 1), x.shape[2]
    later = torch.ones(n, n, dtype=torch.bool).triu(1)
    return layer(steps, steps, steps, attn_mask=later)[0].permute(1, 2, 0)


def encoder(x, layer):
    return layer(x.mT, nn.Transformer.generate_square_subsequent_mask(x.shape[2])).mT


def dual_path(x, across, along):
    batch, bands, length = x.shape
    y = across(x.mT.reshape(batch * length, bands, 1))[0].reshape(batch, length, bands, 2)
    y = along(y.transpose(1, 2).reshape(batch * bands, length, 2))[0]
    return y.reshape(batch, bands, length)


def folded(x):
    frames = x.unfold(2, 6, 2).tanh()
    size = (frames.shape[2] - 1) * 2 + 6
    return F.fold(frames.mT.flatten(1, 2), (1, size), (1, 6), stride=(1, 2))[:, :, 0]


def added_in_a_loop(x):
    y = x.new_zeros(len(x), 2, 2 * x.shape[2] + 2)
    for t in range(x.shape[2]):
        y[..., 2 * t : 2 * t + 4] += x[..., t, None] * WINDOW[1:5]
    return y


def from_the_last_item(x):
    ys = [torch.zeros_like(x[..., 0])]
    for t in range(x.shape[2]):
        ys.append(ys[-1] / 2 + x[..., t])
    return torch.stack(ys[1:], -1)


def interleaved(x):
    y = x.new_zeros(len(x), 2, 2 * x.shape[2])
    y[..., ::2] = x
    y[..., 1::2] = -x
    return y


def solved(x):
    steps = x.mT[..., None]
    return torch.linalg.solve(steps @ steps.mT + torch.eye(2), steps)[..., 0].mT


def conv(*sizes, **options):
    return nn.Conv1d(2, *sizes, **options)


def call(x, layer):
    return layer(x)


# Each takes [batch, 2, time]. The number is the delay, where the layer's definition gives it.
CASES = {
    "pointwise": (0, lambda x: x.tanh() * x[:, :1]),
    "causal": (0, lambda x, c: c(F.pad(x, (6, 0))), conv(3, 3, dilation=3)),
    "chomped": (0, chomped, conv(2, 3, dilation=2, padding=4)),
    "cut to length": (0, lambda x, c: c(x)[..., : x.shape[-1]], conv(2, 4, padding=3)),
    "padded by cat": (0, lambda x, c: c(torch.cat([x.new_zeros(len(x), 2, 2), x], 2)), conv(2, 3)),
    "look-ahead": (2, lambda x, c: x + c(x), conv(2, 5, padding="same", groups=2)),
    "unpadded": (6, cropped, conv(2, 4, dilation=2)),
    "centred crop": (4, centred, conv(2, 5)),
    "strided": (None, call, conv(3, 5, stride=3, padding=1)),
    "stride past the kernel": (None, call, conv(3, 2, stride=5)),
    "padding past the kernel": (None, call, conv(3, 2, stride=2, padding=5)),
    "transposed": (None, call, nn.ConvTranspose1d(2, 3, 8, 4, 2)),
    "transposed, sparse": (None, call, nn.ConvTranspose1d(2, 2, 2, 5, 0, 3, 2)),
    "transposed, dilated": (None, call, nn.ConvTranspose1d(2, 2, 3, 2, 1, 1, dilation=3)),
    "u-net": (None, u_net, conv(3, 4, stride=2, padding=1), nn.ConvTranspose1d(3, 2, 4, 2, 1)),
    "2-d": (
        None,
        two_dims,
        nn.Conv2d(2, 4, (2, 3), (1, 2), 1),
        nn.MaxPool2d((2, 3), 1, 1),
        nn.ConvTranspose2d(4, 1, 3, 2),
    ),
    "max pool": (None, lambda x: F.max_pool1d(x - 9, 3, 2, 1, ceil_mode=True)),
    "average pool": (None, lambda x: F.avg_pool1d(x, 4, 3, 2, count_include_pad=False)),
    "average pool, ceil": (None, lambda x: F.avg_pool1d(x, 3, 2, 1, ceil_mode=True)),
    "constant": (None, lambda x, c: c(F.pad(x, (3, 2), value=1.5)), conv(2, 3)),
    "reflect": (None, lambda x: F.pad(x, (3, 5), "reflect")),
    "replicate": (None, call, conv(2, 5, padding=2, padding_mode="replicate")),
    "circular, behind": (None, lambda x: F.pad(x, (0, 3), "circular")),
    "ends by cat": (None, lambda x: torch.cat([x[..., :1].repeat(1, 1, 2), x, x[..., -3:]], -1)),
    "negative pad": (None, lambda x: F.pad(x, (-2, -3))),
    "difference": (1, lambda x: x[..., 1:] - x[..., :-1]),
    "shift": (0, lambda x: torch.cat([torch.zeros_like(x[..., :1]), x[..., :-1]], -1) * x),
    "assigned shift": (1, shifted_by_assignment),
    "every third": (None, lambda x: x[..., 1:-2:3]),
    "less the first": (0, lambda x: x - x[..., :1]),
    "nearest": (0, lambda x: F.interpolate(x, scale_factor=3)),
    "linear": (1, lambda x: F.interpolate(x, scale_factor=4, mode="linear")),
    "repeat": (0, lambda x: x.repeat_interleave(2, -1)),
    "frames": (None, to_a_multiple),
    "unfold": (None, lambda x: x.unfold(2, 5, 2).square().mean(-1)),
    "merged with the batch": (1, merged_with_batch, nn.Linear(2, 2), conv(2, 3, padding=1)),
    "cumulative": (0, lambda x: x.cumsum(2) / torch.arange(1, x.shape[2] + 1)),
    "cumulative product": (0, lambda x: (1 + x / 99).cumprod(-1)),
    "positions": (0, lambda x: x * TABLE[:, : x.shape[2]] + torch.arange(x.shape[2]).sin()),
    "norm over channels": (0, lambda x: F.layer_norm(x.mT * 3, (2,), eps=1.0).softmax(-1).mT),
    "stft": (None, spectral),
    "stft to length": (None, lambda x: spectral(x, length=x.shape[-1])),
    "lstm": (0, recurrent, nn.LSTM(2, 3, 2)),
    "gru after look-ahead": (1, lambda x, c, g: recurrent(c(x), g), conv(2, 3, 1, 1), nn.GRU(2, 3)),
    "loop": (0, by_hand),
    "feedback": (0, feedback),
    "loop over frames": (None, by_frames),
    "so far": (
        0,
        lambda x, c: (x, c(x).amax(2), x.sum(2), x[..., -1], x[..., 1]),
        conv(2, 3, 1, 1),
    ),
    "causal attention": (0, causal),
    "window attention": (0, lambda x: attend(x, lambda q, k: (k <= q) & (q - k < 4))),
    "band attention": (2, lambda x: attend(x, lambda q, k: (q - k).abs() <= 2)),
    "chunk attention": (None, lambda x: attend(x, lambda q, k: k // 4 <= q // 4)),
    "multi-head": (0, multi_head, nn.MultiheadAttention(2, 2)),
    "encoder layer": (0, encoder, nn.TransformerEncoder(ENCODER_LAYER, 1, None, False)),
    "dual path": (
        0,
        dual_path,
        nn.GRU(1, 1, batch_first=True, bidirectional=True),
        nn.GRU(2, 1, batch_first=True),
    ),
    "fold": (None, folded),
    "overlap-add in a loop": (None, added_in_a_loop),
    "the list's last item": (0, from_the_last_item),
    "interleaved": (0, interleaved),
    "resized to a multiple": (0, lambda x: F.interpolate(x, size=2 * x.shape[2])),
    "solve at each step": (0, solved),
    "bucketize": (0, lambda x: torch.bucketize(x, WINDOW[:8])),
    "scores and a table": (
        0,
        lambda x: written_out(x, lambda s, n: s.masked_fill(TRIANGLE[:n, :n] == 0, -torch.inf)),
    ),
    "scores and triu": (
        0,
        lambda x: written_out(x, lambda s, n: s + torch.full((n, n), -1e9).triu(1)),
    ),
}


@pytest.mark.parametrize("jit", [False, True], ids=["numpy", "native"])
@pytest.mark.parametrize("name", CASES)
def test_a_layer_in_pieces_gives_what_it_gives_whole(name, jit):
    delay, *parts = CASES[name]
    net, random = Net(*parts).eval(), np.random.default_rng(0)
    is_free = jit == bool(list(CASES).index(name) % 2)
    model = tensorarray.load(
        net, {"x": (None if is_free else 3, 2, None)}, stream={"x": 2}, jit=jit
    )
    assert delay in (None, model.delay)
    assert not model._program.on_host
    for seed, length in enumerate(sampled(range(17, 60), 5)):
        x = random.normal(size=(3, 2, length)).astype(np.float32)
        with torch.no_grad():
            expected = as_list(net(torch.from_numpy(x)))
            longer = as_list(net(torch.randn(3, 2, 64)))
        time = [2 if a.shape != b.shape else None for a, b in zip(expected, longer)]
        ends, calls = assert_streams(model, {"x": x}, {"x": 2}, expected, time, seed=seed)
        for number, end in enumerate(ends):
            if end - model.delay >= 17:
                assert_is_up_to_date(net, x, end, model.delay, calls[: number + 1], time)


def assert_is_up_to_date(net, x, end, delay, calls, time):
    """All is given that a clip shorter by the delay has, and a last state is that of the input."""
    with torch.no_grad():
        due, so_far = (as_list(net(torch.from_numpy(x[..., :n]))) for n in (end - delay, end))
    for parts, whole, newest, axis in zip(zip(*calls), due, so_far, time):
        if axis is None:
            np.testing.assert_allclose(parts[-1], newest, 0, 1e-4)
        else:
            assert sum(part.shape[axis] for part in parts) >= whole.shape[axis]


def two_way(x, layer):
    return layer(x.permute(2, 0, 1))[0]


def backward_loop(x):
    h, parts = torch.zeros(1, 2), []
    for t in range(x.shape[-1] - 1, -1, -1):
        h = h / 2 + x[..., t]
        parts.append(h)
    return torch.stack(parts, -1)


REFUSED = {
    "two-way": ("backwards", two_way, nn.LSTM(2, 3, bidirectional=True)),
    "backward loop": ("backwards", backward_loop),
    "flip": ("backwards", lambda x: x.flip(2)),
    "softmax": (r"\(softmax\).*all steps", lambda x: x.softmax(2)),
    "mean": (r"\(mean\).*all steps", lambda x: x - x.mean(2, keepdim=True)),
    "mean alone": (r"\(mean\).*all steps", lambda x: x.mean(2)),
    "peak": ("all steps", lambda x: x / x.abs().max()),
    "instance norm": ("all steps", call, nn.InstanceNorm1d(2)),
    "group norm": ("", call, nn.GroupNorm(1, 2)),
    "length": ("whole input's length", lambda x: x / x.shape[2]),
    "ramp": ("ever more", lambda x: x * torch.linspace(0, 1, x.shape[2])),
    "last step": ("end of the whole input", lambda x: x - x[..., -1:]),
    "last state": (
        "after the last step",
        lambda x, g: x * g(x.mT)[1][0, ..., None],
        nn.GRU(2, 2, batch_first=True),
    ),
    "full attention": ("attends to all later", lambda x: attend(x, lambda q, k: q + k >= 0)),
    "mask of the past": ("attends to all later", lambda x: attend(x, lambda q, k: k >= q)),
    "weak mask": (
        "attends",
        lambda x: written_out(x, lambda s, n: s - 9 * torch.ones(n, n).triu(1)),
    ),
    "circular": ("circular", lambda x: F.pad(x, (2, 0), "circular")),
    "roll": ("", lambda x: x.roll(1, 2)),
    "twice": ("ever more", lambda x: torch.cat([x, x], 2)),
    "second half": ("length", lambda x: x[..., x.shape[2] // 2 :]),
    "halves": ("", lambda x: x[..., : x.shape[2] // 2 * 2].reshape(1, 2, 2, -1)),
    "fixed size": ("", lambda x: F.interpolate(x, size=7)),
    "aligned corners": ("", lambda x: F.interpolate(x, None, 2, "linear", align_corners=True)),
    "spectrum": ("mixes steps", lambda x: torch.fft.rfft(x).abs()),
    "sort": ("mixes steps", lambda x: x.sort(2).values),
    "parity": ("length", lambda x: x.sin() if x.shape[2] % 2 else x.cos()),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_depends_on_the_far_future_is_refused(name):
    reason, *parts = REFUSED[name]
    with pytest.raises(tensorarray.ModelError, match=f"cannot run as a stream.*node '.*{reason}"):
        tensorarray.load(Net(*parts).eval(), {"x": (1, 2, None)}, stream={"x": 2}, jit=False)


def test_a_stream_that_was_given_nothing_gives_nothing():
    net = Net(*CASES["reflect"][1:]).eval()
    model = tensorarray.load(net, {"x": (1, 2, None)}, stream={"x": 2})
    (given,) = in_pieces(model, {}, {"x": 2}, [])
    assert given[0].shape == (1, 2, 0)


@pytest.mark.parametrize("jit", [False, True], ids=["numpy", "native"])
def test_noise_with_no_time_axis_is_drawn_once_for_a_clip(jit):
    net = Net(lambda x: x + torch.randn(1, 2, 1))
    model = tensorarray.load(net, {"x": (1, 2, None)}, stream={"x": 2}, jit=jit)
    silence = np.zeros((1, 2, 3), np.float32)
    first, second = model(silence), model(silence)
    model.flush()
    assert np.array_equal(first, second) and not np.isin(model(silence), first).any()


def test_a_finite_mask_that_hides_every_key_is_an_error():
    """The softmax would then spread over the later keys too."""

    def padded(x):
        absent = -1e9 * (x[:, :1] == 0)
        return written_out(x, lambda s, n: s + absent + torch.full((n, n), -1e9).triu(1))

    model = tensorarray.load(Net(padded), {"x": (1, 2, None)}, stream={"x": 2})
    with pytest.raises(tensorarray.ModelError, match="hides every key"):
        model(np.zeros((1, 2, 3), np.float32))
    assert model(np.ones((1, 2, 3), np.float32)).shape == (1, 2, 3)


def test_the_state_does_not_grow_over_a_long_stream():
    net = Net(lambda x, *layers: attend(u_net(x, *layers), lambda q, k: (q - k).abs() <= 2))
    net.layers.extend(CASES["u-net"][2:])
    model = tensorarray.load(net.eval(), {"x": (1, 2, None)}, stream={"x": 2})
    piece, sizes = np.ones((1, 2, 64), np.float32), []
    for _ in range(2):
        for _ in range(2000):
            model(piece)
        sizes.append(sum(x.nbytes for x in model.state.values()))
    assert sizes[0] == sizes[1] < 1000
