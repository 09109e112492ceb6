import { create } from "echo";
import type { Inputs } from "odd";

const model = await create();
const gain = { data: new Float32Array(1), dims: [1] };
const y: Float32Array = model.run({ x: gain, gain }, {}).y.data;
const name: keyof Inputs = "__proto__";
// @ts-expect-error
model.run({ x: gain });
// @ts-expect-error
model.run({ x: { data: new Float64Array(1), dims: [1] }, gain });
// @ts-expect-error
model.clone().flush().z;
