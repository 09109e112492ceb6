// Each function that this exports is a test.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import v8 from "node:v8";
import * as echo from "./echo/echo.mjs";
import known from "./known.mjs";
import * as layer from "./layer/layer.mjs";
import * as odd from "./odd/odd.mjs";
import { floats, streamed } from "./streaming.mjs";
import * as tally from "./tally/tally.mjs";

function assertNear(actual, expected) {
  assert.equal(actual.length, expected.length);
  expected.forEach((x, k) => assert(Math.abs(actual[k] - x) < 1e-5, `${actual[k]} is not ${x}`));
}

const count = (model, place, size = 0n) =>
  model.run({
    place: { data: Int32Array.of(place), dims: [] },
    size: { data: BigInt64Array.of(size), dims: [] },
  });

export async function each_kind_of_source() {
  const bytes = readFileSync("echo/echo.wasm");
  const module = new WebAssembly.Module(bytes);
  assert.deepEqual(WebAssembly.Module.imports(module), []);
  for (const source of [undefined, bytes, Uint8Array.from(bytes).buffer, module]) {
    const model = await echo.create(source);
    assert.equal(model.delay, 1);
    for (const own of [model, model, model.clone()]) assertNear(streamed(own), known.echo.y.data);
  }
  await assert.rejects(echo.create("echo.wasm"), /expected the bytes of echo.wasm/);
  await assert.rejects(tally.create(bytes), /this is not the tally.wasm/);
}

export async function wrong_inputs_change_nothing() {
  const model = await echo.create();
  const { x, gain } = { x: floats(known.echo.x), gain: floats(known.echo.gain) };
  for (const [inputs, message] of [
    [undefined, /expected the model's inputs/],
    [[x, gain], /expected the model's inputs/],
    [{ x }, /"gain" is missing/],
    [{ x, gain, y: x }, /"y" is not among/],
    [{ x: x.data, gain }, /must be {data, dims/],
    [{ x: known.echo.x, gain }, /must be float32, as Float32Array, but its data is Array/],
    [{ x: { ...x, data: Float64Array.from(x.data) }, gain }, /its data is Float64Array/],
    [{ x: { ...x, dims: [2, 3, 24] }, gain }, /needs 144 numbers, but it has 138/],
    [{ x: { ...x, dims: [2, 3, 2 ** 32 + 23] }, gain }, /but it has 138/],
    [{ x: { ...x, dims: [-2, -3, 23] }, gain }, /whole dims/],
    [{ x: { ...x, dims: [3, 2, 23] }, gain }, /shape.*\[3, 2, 23]/],
    [{ x: { ...x, dims: [6, 23] }, gain }, /expected 3 dims, but got 2/],
    [{ x: { ...x, dims: [138, ...Array(99).fill(1)] }, gain }, /at most 64 dims/],
    [{ x: floats({ data: [], dims: [2, 2 ** 32 + 3, 0] }), gain }, /4294967299/],
  ]) {
    assert.throws(() => model.run(inputs), message);
  }
  assertNear(streamed(model), known.echo.y.data);
}

export async function state_clones_and_seeds() {
  const model = await tally.create();
  assert.deepEqual(count(model, 1).count, { data: BigInt64Array.of(1n), dims: [] });
  assert.throws(() => count(model, 4), { status: "OUT_OF_RANGE" });
  const [copy, { state }] = [model.clone(), model];
  assert.equal(count(model, 1).count.data[0], 2n);
  const [name] = Object.keys(state);
  const wrong = { [name]: { ...state[name], dims: [2, 2] } };
  assert.throws(() => (model.state = wrong), { status: "BAD_SHAPE" });
  assert.equal(count(model, 1).count.data[0], 3n);
  model.state = state;
  assert.equal(count(model, 1).count.data[0], 2n);
  model.reset();
  assert.equal(count(model, 1).count.data[0], 1n);
  assert.throws(() => model.flush(), /only a stream/);
  assert.throws(() => model.weights, /--replaceable/);
  model.destroy();
  model.destroy();
  assert.throws(() => count(model, 1), /destroyed/);
  assert.equal(count(copy, 1).count.data[0], 2n);

  const draw = (own) => count(own, 0).draw.data[0];
  assert.notEqual(draw(await tally.create()), draw(await tally.create()));
  copy.seed(7);
  const { generator } = copy;
  for (const own of [copy.clone(), copy]) assert.deepEqual([draw(own), draw(own)], known.draws);
  copy.generator = generator;
  assert.equal(draw(copy), known.draws[0]);
}

export async function replaced_weights() {
  const model = await layer.create();
  const [earlier, { x, w, y }] = [model.clone(), known.layer];
  assert.deepEqual(model.weights, { w: floats(w[0]) });
  model.weights = { w: floats(w[1]) };
  assert.throws(() => (model.weights = { v: floats(w[0]) }), /"v" is not among/);
  assert.throws(() => (model.weights = { w: floats({ ...w[0], dims: [2, 3] }) }), /\[3, 2]/);
  for (const own of [model, model.clone()]) assertNear(own.run({ x: floats(x) }).y.data, y[1].data);
  assertNear(earlier.run({ x: floats(x) }).y.data, y[0].data);
}

/** The test limits the memory to 64 MiB. */
export async function sizes_that_do_not_fit() {
  const model = await tally.create();
  const first = count(model, 0, 3n).range;
  for (const size of [2n ** 25n, 2n ** 30n, 2n ** 30n + 1n, 2n ** 32n + 1n, 2n ** 62n + 1n]) {
    assert.throws(() => count(model, 0, size), { status: "NO_MEMORY" });
  }
  const grown = count(model, 0, 2n ** 21n);
  assert.deepEqual([grown.count.data[0], grown.range.data.at(-1)], [2n, 2 ** 21 - 1]);
  assert.deepEqual(first, floats({ data: [0, 1, 2], dims: [3] }));
  for (let k = 0; k < 200; k++) {
    const copy = model.clone(); // Together they take far more than there is.
    const size = 2 ** 18 + 999 * k;
    assert.equal(count(copy, 0, BigInt(size)).range.data.at(-1), size - 1);
    copy.destroy();
  }
  const other = await layer.create();
  const x = { data: new Float32Array(3 * 2 ** 23), dims: [2 ** 23, 3] };
  assert.throws(() => other.run({ x }), /cannot allocate/);
  assertNear(other.run({ x: floats(known.layer.x) }).y.data, known.layer.y[0].data);
}

const youngBytes = () =>
  v8.getHeapSpaceStatistics().find((x) => x.space_name === "new_space").space_used_size;

/** The test turns off the optimiser, which would hide some. */
export async function a_steady_stream_makes_no_garbage() {
  const model = await echo.create();
  const gain = floats(known.echo.gain);
  const piece = (steps) => ({ data: new Float32Array(3 * steps), dims: [1, 3, steps] });
  const pieces = [128, 128, 7].map((steps) => ({ x: piece(steps), gain }));
  function bytesFor(outputs, calls) {
    gc();
    const before = youngBytes();
    for (let k = 0; k < calls; k++) model.run(pieces[k % 3], outputs);
    return (youngBytes() - before) / calls;
  }
  const outputs = {};
  const least = Math.min(...Array.from({ length: 3 }, () => bytesFor(outputs, 9000)));
  assert(least < 1, `a call takes ${least} bytes`);
  assert(bytesFor(undefined, 1000) > 100);
  assert.deepEqual(outputs.y, model.run(pieces[2]).y);
}

export async function names_stay_text() {
  const model = await odd.create();
  const tensors = [
    { data: Float32Array.of(1, NaN), dims: [2] },
    { data: Uint16Array.of(0x3c00, 0xc000), dims: [2] },
    { data: Uint8Array.of(1), dims: [] },
    { data: BigInt64Array.of(-(2n ** 62n) - 1n), dims: [1] },
    { data: new Float64Array(), dims: [2, 0] },
  ];
  const inputs = (end) => Object.fromEntries(known.names.map((x, k) => [x + end, tensors[k]]));
  assert.deepEqual(model.run(inputs("")), inputs("!"));
  const wrong = { ...inputs(""), é: { data: new Float64Array(), dims: [0] } };
  assert.throws(() => model.run(wrong), /é/);
  delete wrong.toString;
  assert.throws(() => model.run(wrong), /"toString" is missing/);
}
