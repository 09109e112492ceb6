"""PyTorch modules of the kinds that people export to ONNX. Scripting needs them in a file."""

import torch
from torch import nn


class AppendLoop(nn.Module):
    def __init__(self):
        super().__init__()
        self.input, self.hidden = nn.Linear(4, 6), nn.Linear(6, 6)

    def forward(self, xs):
        h = torch.zeros(xs.size(1), 6)
        outputs = []
        for t in range(xs.size(0)):
            h = torch.tanh(self.input(xs[t]) + self.hidden(h))
            outputs.append(h)
        return torch.stack(outputs), h


class UnbindLoop(nn.Module):
    """An LSTM as PyTorch's own examples of custom cells write it."""

    def __init__(self):
        super().__init__()
        self.w, self.u = nn.Parameter(torch.randn(24, 4)), nn.Parameter(torch.randn(24, 6))
        self.norm = nn.LayerNorm(24)

    def forward(self, xs):
        h, c = torch.zeros(xs.size(1), 6), torch.zeros(xs.size(1), 6)
        rows = xs.unbind(0)
        outputs = torch.jit.annotate(list[torch.Tensor], [])
        for t in range(len(rows)):
            gates = self.norm(torch.mm(rows[t], self.w.t()) + torch.mm(h, self.u.t()))
            i, f, g, o = gates.chunk(4, 1)
            c = torch.sigmoid(f) * c + torch.sigmoid(i) * torch.tanh(g)
            h = torch.sigmoid(o) * torch.tanh(c)
            outputs += [h]
        return torch.stack(outputs, 1), torch.cat(outputs, 1)


class FillLoop(nn.Module):
    def forward(self, xs):
        out, total = torch.zeros_like(xs), torch.zeros_like(xs[0])
        for t in range(xs.size(0)):
            total = total * 0.5 + xs[t]
            out[t] = total
        return out


class FilterLoop(nn.Module):
    def forward(self, xs):
        kept = [xs[0]]
        for t in range(xs.size(0)):
            for _ in range(2):
                if xs[t].sum() > 0:
                    kept.append(xs[t] + kept[-1])
        return torch.cat(kept)


class GreedyDecoder(nn.Module):
    """Encodes with a GRU, and decodes with attention until the token 0 or a limit."""

    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = nn.GRU(4, 8), nn.GRU(8, 8)
        self.embedding, self.out = nn.Embedding(11, 8), nn.Linear(16, 11)

    def forward(self, xs):
        memory, h = self.encoder(xs)
        token = torch.ones(xs.size(1), dtype=torch.long)
        tokens, scores = [], []
        going = True
        while going:
            y, h = self.decoder(self.embedding(token).unsqueeze(0), h)
            attention = torch.softmax((memory * y).sum(2), 0)
            context = (attention.unsqueeze(2) * memory).sum(0)
            score, token = torch.log_softmax(self.out(torch.cat([y[0], context], 1)), 1).max(1)
            tokens.append(token)
            scores.append(score)
            going = len(tokens) < 2 * xs.size(0) and bool((token != 0).any())
        return torch.stack(tokens), torch.stack(scores)


class GrowingPrefix(nn.Module):
    """A decoder whose state is a tensor that gets longer at each step."""

    def __init__(self):
        super().__init__()
        self.embedding, self.out = nn.Embedding(11, 4), nn.Linear(4, 11)

    def forward(self, xs):
        tokens = torch.ones(xs.size(1), 1, dtype=torch.long)
        for t in range(xs.size(0)):
            logits = self.out(self.embedding(tokens).mean(1) + xs[t])
            tokens = torch.cat([tokens, logits.argmax(1, keepdim=True)], 1)
        return tokens


class CellLoop(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.LSTMCell(4, 6)

    def forward(self, xs):
        h, c = torch.zeros(xs.size(1), 6), torch.zeros(xs.size(1), 6)
        outputs = []
        for x in xs:
            h, c = self.cell(x, (h, c))
            outputs.append(h)
        return torch.stack(outputs)


class LazyState(nn.Module):
    """The state starts as None, and the loop ends once every row is done."""

    def forward(self, xs):
        h: torch.Tensor | None = None
        done = torch.zeros(xs.size(1), dtype=torch.bool)
        outputs, t = [], 0
        while t < xs.size(0) and not bool(done.all()):
            new = xs[t] if h is None else h * 0.5 + xs[t]
            h, done, t = new, done | (new.sum(1) > 1), t + 1
            outputs.append(new)
        return torch.stack(outputs)


class PackedTagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.out = nn.Embedding(11, 4), nn.Linear(12, 3)
        self.lstm = nn.LSTM(4, 6, bidirectional=True)

    def forward(self, tokens, lengths):
        packed = nn.utils.rnn.pack_padded_sequence(self.embedding(tokens), lengths)
        outputs, (h, _) = self.lstm(packed)
        return self.out(nn.utils.rnn.pad_packed_sequence(outputs)[0]).log_softmax(2), h


class Recognizer(nn.Module):
    """Convolutions, then a recurrent layer, then attention."""

    def __init__(self):
        super().__init__()
        self.front = nn.Sequential(
            nn.Conv1d(4, 8, 3, padding=1), nn.BatchNorm1d(8), nn.ReLU(), nn.MaxPool1d(2)
        )
        self.gru = nn.GRU(8, 8, batch_first=True)
        self.query = nn.Linear(8, 8)

    def forward(self, xs):
        y, _ = self.gru(self.front(xs.permute(1, 2, 0)).transpose(1, 2))
        return nn.functional.scaled_dot_product_attention(self.query(y), y, y, is_causal=True)
