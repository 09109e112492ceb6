// Runs the exported stream on the audio thread. Its first output is the input, delayed to match.
import { createSync } from "./denoiser/denoiser.mjs";

class Denoiser extends AudioWorkletProcessor {
  constructor({ processorOptions }) {
    super();
    this.model = createSync(processorOptions.bytes);
    this.name = this.model.outputs[0].name;
    this.inputs = { noisy: { data: null, dims: [0] } };
    this.outputs = {}; // Each run overwrites these, so that this thread makes no garbage.
    // A stream gives its steps when they are determined, so they wait in a ring until they are due.
    this.size = this.model.delay + 8192;
    this.noisy = new Float32Array(this.size);
    this.clean = new Float32Array(this.size);
    this.now = 0;
    this.noisyEnd = this.cleanEnd = this.model.delay;
  }

  push(ring, end, piece) {
    for (let k = 0; k < piece.length; k++) ring[(end + k) % this.size] = piece[k];
    return (end + piece.length) % this.size;
  }

  process(inputs, outputs) {
    const piece = inputs[0][0];
    if (!piece) return true; // Nothing is playing.
    this.inputs.noisy.data = piece;
    this.inputs.noisy.dims[0] = piece.length;
    const { data } = this.model.run(this.inputs, this.outputs)[this.name];
    this.noisyEnd = this.push(this.noisy, this.noisyEnd, piece);
    this.cleanEnd = this.push(this.clean, this.cleanEnd, data);
    for (let k = 0; k < piece.length; k++, this.now = (this.now + 1) % this.size) {
      outputs[0][0][k] = this.noisy[this.now];
      outputs[1][0][k] = this.clean[this.now];
    }
    return true;
  }
}

registerProcessor("denoiser", Denoiser);
