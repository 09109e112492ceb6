"""Whole models, against PyTorch at two lengths."""

import importlib.util
from pathlib import Path

import pytest
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import tensorarray
from tensorarray.deploy import host
from tests.support.torchscript import assert_matches, randn, script, to_numpy

State = tuple[Tensor, Tensor]
LENGTHS = (3, 7)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


class NormedCell(nn.Module):
    def __init__(self, inputs, units):
        super().__init__()
        self.weight_ih = nn.Parameter(torch.randn(4 * units, inputs))
        self.weight_hh = nn.Parameter(torch.randn(4 * units, units))
        self.norm_i, self.norm_h = nn.LayerNorm(4 * units), nn.LayerNorm(4 * units)
        self.norm_c = nn.LayerNorm(units)

    def forward(self, x: Tensor, state: State) -> tuple[Tensor, State]:
        h, c = state
        gates = self.norm_i(torch.mm(x, self.weight_ih.t()))
        gates += self.norm_h(torch.mm(h, self.weight_hh.t()))
        i, f, g, o = gates.chunk(4, 1)
        c = self.norm_c(torch.sigmoid(f) * c + torch.sigmoid(i) * torch.tanh(g))
        h = torch.sigmoid(o) * torch.tanh(c)
        return h, (h, c)


class Layer(nn.Module):
    def __init__(self, inputs, units, reverse=False):
        super().__init__()
        self.cell, self.reverse = NormedCell(inputs, units), reverse

    def forward(self, x: Tensor, state: State) -> tuple[Tensor, State]:
        inputs = x.unbind(0)[::-1] if self.reverse else x.unbind(0)
        outputs: list[Tensor] = []
        for i in range(len(inputs)):
            out, state = self.cell(inputs[i], state)
            outputs += [out]
        return torch.stack(outputs[::-1] if self.reverse else outputs), state


class Bidirectional(nn.Module):
    def __init__(self, inputs, units):
        super().__init__()
        self.directions = nn.ModuleList([Layer(inputs, units), Layer(inputs, units, True)])

    def forward(self, x: Tensor, states: list[State]) -> tuple[Tensor, list[State]]:
        outputs: list[Tensor] = []
        finals: list[State] = []
        for i, direction in enumerate(self.directions):
            out, state = direction(x, states[i])
            outputs += [out]
            finals += [state]
        return torch.cat(outputs, -1), finals


class Stacked(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([Bidirectional(5, 4), Bidirectional(8, 4)])

    def forward(self, x: Tensor, states: list[list[State]]):
        finals: list[list[State]] = []
        for i, layer in enumerate(self.layers):
            x, final = layer(x, states[i])
            finals.append(final)
        return x, finals


def _state():
    return randn(2, 4), randn(2, 4) / 2


@pytest.mark.parametrize("inputs", [None, {"x": (None, 2, 5), "state": (2, 4)}])
def test_layer_norm_lstm_is_one_compiled_loop(inputs, monkeypatch):
    calls = [(randn(n, 2, 5), _state()) for n in LENGTHS]
    assert_matches(Layer(5, 4), *calls, inputs=inputs, tolerance=1e-3)
    # A copy for other ranks may have steps that run as NumPy, but these calls must take none.
    monkeypatch.setattr(host, "_step_function", lambda step: lambda *_: pytest.fail(step.source))
    model = tensorarray.load(script(Layer(5, 4)), inputs)
    for call in calls:
        model(*to_numpy(call))


def test_bidirectional():
    calls = [(randn(n, 2, 5), [_state(), _state()]) for n in LENGTHS]
    assert_matches(Bidirectional(5, 4), *calls, tolerance=1e-3)


def test_stacked_bidirectional():
    calls = [(randn(n, 2, 5), [[_state(), _state()], [_state(), _state()]]) for n in LENGTHS]
    assert_matches(Stacked(), *calls, tolerance=1e-3)


class Wrapped(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        first, state = self.layer(x)
        return first, self.layer(x, state)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (nn.LSTM, {}),
        (nn.LSTM, {"num_layers": 2, "bidirectional": True, "batch_first": True}),
        (nn.LSTM, {"proj_size": 2, "bias": False, "dtype": torch.float64}),
        (nn.GRU, {"bidirectional": True}),
        (nn.GRU, {"num_layers": 3, "dropout": 0.5, "bias": False}),
        (nn.RNN, {}),
        (nn.RNN, {"nonlinearity": "relu", "num_layers": 2}),
    ],
)
def test_layers(kind, options):
    calls = [(x.to(options.get("dtype")),) for x in (randn(3, 2, 5), randn(7, 1, 5), randn(4, 5))]
    assert_matches(Wrapped(kind(5, 4, **options)), *calls)


def test_a_bare_layer_takes_an_optional_state():
    state = randn(1, 2, 4), randn(1, 2, 4)
    calls = (randn(3, 2, 5),), (randn(6, 2, 5), state), (randn(2, 2, 5), None)
    assert_matches(nn.LSTM(5, 4), *calls, signature="forward__0")


class Cells(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.gru, self.rnn = nn.LSTMCell(5, 4), nn.GRUCell(4, 3), nn.RNNCell(3, 2)

    def forward(self, xs):
        state: State | None = None
        g: Tensor | None = None
        r = xs.new_zeros(xs.size(1), 2)
        outputs = []
        for x in xs:
            state = self.lstm(x, state)
            g = self.gru(state[0], g)
            r = self.rnn(g, r)
            outputs.append(r)
        return torch.stack(outputs, 1)


def test_cells_with_state_that_starts_as_none():
    assert_matches(Cells(), *[(randn(n, 2, 5),) for n in LENGTHS])


class Packed(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(9, 5)
        self.lstm = nn.LSTM(5, 4, bidirectional=True, batch_first=True)

    def forward(self, ids, lengths):
        packed = pack_padded_sequence(self.embed(ids), lengths, True, enforce_sorted=False)
        outputs, (h, _) = self.lstm(packed)
        return pad_packed_sequence(outputs, True, -1.0), h


def test_packed_sequences():
    calls = [(torch.randint(9, (3, n)), torch.tensor([2, n, 1])) for n in LENGTHS]
    assert_matches(Packed(), *calls)


class Greedy(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.encoder = nn.Embedding(11, 6), nn.GRU(6, 6)
        self.cell, self.out = nn.GRUCell(12, 6), nn.Linear(6, 11)

    def forward(self, source, limit: int, end: int = 10):
        memory, hidden = self.encoder(self.embed(source))
        h, token = hidden[-1], torch.ones(1, dtype=torch.long)
        tokens, scores = torch.zeros([0], dtype=torch.long), torch.zeros([0])
        ids: list[int] = []
        for _ in range(limit):
            weights = torch.softmax((memory * h).sum(2).t(), dim=1).unsqueeze(1)
            context = weights.bmm(memory.transpose(0, 1)).squeeze(1)
            h = self.cell(torch.cat([self.embed(token), context], 1), h)
            score, token = torch.max(self.out(h).log_softmax(-1), dim=1)
            if int(token.item()) == end:
                break
            tokens, scores = torch.cat((tokens, token)), torch.cat((scores, score))
            ids.append(int(token))
        return tokens, scores, ids


def test_greedy_decoder():
    decoder, source = script(Greedy()), torch.randint(11, (7, 1))
    last = decoder(source, 9, -1)[2][-1]
    calls = (source[:3], 4), (source, 9, -1), (source, 9, last), (source, 0)
    assert_matches(decoder, *calls)


class Speech(nn.Module):
    def __init__(self):
        super().__init__()
        self.front = nn.Sequential(nn.Conv1d(3, 6, 3, padding=1), nn.BatchNorm1d(6), nn.ReLU(True))
        self.lstm, self.out = nn.LSTM(6, 4, batch_first=True), nn.Linear(4, 2)

    def forward(self, x):
        y, _ = self.lstm(self.front(x).permute(0, 2, 1))
        return self.out(y.reshape(x.size(0) * x.size(2), -1)).softmax(-1)


@pytest.mark.filterwarnings("ignore")
def test_traced_and_frozen_modules():
    calls = [(randn(2, 3, n),) for n in LENGTHS]
    assert_matches(torch.jit.trace(Speech().eval(), calls[0]), *calls)
    assert_matches(torch.jit.freeze(script(Speech())), *calls)


@pytest.mark.parametrize("batch_first", [False, True])
def test_transformer_layer(batch_first):
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=batch_first)
    assert_matches(layer, *[(randn(n, 2, 8),) for n in LENGTHS], inputs={"x": (None, None, 8)})


@pytest.fixture(scope="module")
def silero():
    package = importlib.util.find_spec("silero_vad") or pytest.skip("needs silero-vad")
    return torch.jit.load(Path(package.origin).parent / "data" / "silero_vad.jit")


def _speech(*shape):
    time = torch.arange(shape[-1]) / 16000
    voice = sum(torch.sin(900 * k * time * (1 + time)) / k for k in range(1, 9))
    return 0.2 * voice + 0.01 * randn(*shape)


def test_silero_on_whole_recordings(silero):
    calls = (_speech(1, 2000), 16000), (_speech(1, 5120), 16000), (_speech(2, 1500), 8000)
    assert_matches(silero, *calls, signature="audio_forward", tolerance=1e-3)


def test_silero_keeps_its_state_between_chunks(silero):
    calls = [(chunk, 16000) for chunk in _speech(1536).split(512)]
    calls += [(_speech(2, 512), 16000), (_speech(2, 256), 8000), (_speech(2, 256), 8000)]
    assert_matches(silero, *calls, tolerance=1e-3)
