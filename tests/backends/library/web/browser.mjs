// The same module is the page's script, the worker and the worklet.
import { create, createSync } from "./echo/echo.mjs";
import { afterAnError } from "./streaming.mjs";

const answerOf = (port, source) =>
  new Promise((resolve, reject) => {
    port.onmessage = ({ data }) => resolve(data);
    source.onerror = source.onprocessorerror = (event) => reject(new Error(event.message));
  });

export const page = async () => afterAnError(await create(fetch("echo/echo.wasm")));

export function worker() {
  const own = new Worker(import.meta.url, { type: "module" });
  return answerOf(own, own);
}

export async function worklet() {
  const context = new AudioContext();
  await context.audioWorklet.addModule(import.meta.url);
  const bytes = await (await fetch("echo/echo.wasm")).arrayBuffer();
  const node = new AudioWorkletNode(context, "echo", { processorOptions: { bytes } });
  node.connect(context.destination);
  return answerOf(node.port, node).finally(() => context.close());
}

if (globalThis.WorkerGlobalScope) create().then(afterAnError).then(postMessage, reportError);

if (globalThis.registerProcessor) {
  class Echo extends AudioWorkletProcessor {
    constructor({ processorOptions }) {
      super();
      this.model = createSync(processorOptions.bytes);
    }

    process() {
      this.port.postMessage(afterAnError(this.model));
      return false;
    }
  }
  registerProcessor("echo", Echo);
}
