// Calls the exported model whose URL is the argument: a line of JSON in, and a line out.
import { createInterface } from "node:readline";

const model = await (await import(process.argv[2])).create();

function decoded([name, kind, bytes, dims]) {
  const { buffer } = Uint8Array.from(Buffer.from(bytes, "base64"));
  return [name, { data: new globalThis[kind](buffer), dims }];
}

function answer({ method, inputs }) {
  const outputs = model[method](inputs && Object.fromEntries(inputs.map(decoded)));
  return (outputs ? model.outputs : []).map(({ name, dtype }) => {
    const { data, dims } = outputs[name];
    return [name, dtype, Buffer.from(data.buffer).toString("base64"), dims];
  });
}

for await (const line of createInterface({ input: process.stdin })) {
  try {
    console.log(JSON.stringify({ outputs: answer(JSON.parse(line)) }));
  } catch (error) {
    console.log(JSON.stringify({ error: error.message, status: error.status }));
  }
}
