// node web.mjs ENTRANT FOLDER: opens the model in a folder and answers once. It then makes as many
// calls as each line of its input says. It prints the first output each time, and how long it took.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const [entrant, folder] = process.argv.slice(2);
const { file, peer, output, inputs } = JSON.parse(readFileSync(`${folder}/race.json`));
const arrayOf = (dtype, x) =>
  dtype === "int64" ? BigInt64Array.from(x, BigInt) : Float32Array.from(x);
const tensors = inputs.map(({ data, ...rest }) => ({ ...rest, data: arrayOf(rest.dtype, data) }));
const feeds = (make) => Object.fromEntries(tensors.map((x) => [x.name, make(x)]));

async function ours() {
  const model = await (await import(pathToFileURL(`${folder}/model/model.mjs`))).create();
  const given = feeds((x) => x);
  return () => model.run(given);
}

async function theirs() {
  const ort = createRequire(`${peer}/`)("onnxruntime-web");
  ort.env.wasm.numThreads = 1;
  const session = await ort.InferenceSession.create(readFileSync(file), { logSeverityLevel: 3 });
  const given = feeds((x) => new ort.Tensor(x.dtype, x.data, x.dims));
  return () => session.run(given);
}

let start = performance.now();
const run = await (entrant === "tensorarray" ? ours : theirs)();

async function answer(count) {
  let result;
  for (let k = 0; k < count; k++) result = await run();
  const seconds = (performance.now() - start) / 1000;
  console.log(JSON.stringify([seconds, [...result[output].data.slice(-64)]]));
}

await answer(1);
for await (const line of createInterface({ input: process.stdin })) {
  start = performance.now();
  await answer(Number(line));
}
