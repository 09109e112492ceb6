// A model exported by tensorarray: `const model = await create()`, and then `model.run(inputs)`.
// Only finding the .wasm file uses more than the language itself, so this works in an AudioWorklet.

const ABOUT = __ABOUT__;

// The arrays that a dtype is taken in. It is given in the first.
const ARRAYS = __ARRAYS__;
const TENSOR_BYTES = 24; // The C interface's: data, rank and shape, each in 64 bits.
const MOST_BYTES = 2 ** 32 - 1;
const KEPT_ARRAYS = 8; // A stream's pieces cycle through a few lengths.

const quoted = JSON.stringify;
const namesOf = (ports) => `[${ports.map((port) => quoted(port.name)).join(", ")}]`;
const kindOf = (x) => (x === null ? "null" : (x?.constructor?.name ?? typeof x));
const isObject = (x) => typeof x === "object" && x !== null;
const lengthOf = (port, items) => (port.dtype.startsWith("complex") ? 2 * items : items);

/** Plain assignment would take the name `__proto__` for the prototype. */
function put(record, name, value) {
  if (!(name in record) || Object.hasOwn(record, name)) record[name] = value;
  else {
    const property = { value, enumerable: true, writable: true, configurable: true };
    Object.defineProperty(record, name, property);
  }
  return value;
}

function checkRecord(record, ports, what) {
  if (!isObject(record) || ArrayBuffer.isView(record) || Symbol.iterator in record) {
    const expected = `an object with a {data, dims} for each of ${namesOf(ports)}`;
    throw new TypeError(`expected the model's ${what} as ${expected}, but got ${kindOf(record)}`);
  }
  for (const name in record) {
    let number = 0;
    while (number < ports.length && ports[number].name !== name) number++;
    if (number === ports.length && Object.hasOwn(record, name)) {
      throw new TypeError(`${quoted(name)} is not among the model's ${what}, ${namesOf(ports)}`);
    }
  }
}

function givenFor(port, record, ports) {
  const tensor = Object.hasOwn(record, port.name) ? record[port.name] : undefined;
  if (tensor !== undefined || port.default) return tensor === undefined ? port.default : tensor;
  throw new TypeError(`expected ${namesOf(ports)}, but ${quoted(port.name)} is missing`);
}

/** The C interface checks the shape itself, but it cannot see an array's class or length. */
function checkTensor(port, tensor) {
  const data = tensor?.data;
  const dims = tensor?.dims;
  if (data === undefined || !(Array.isArray(dims) || ArrayBuffer.isView(dims))) {
    const got = data === undefined ? kindOf(tensor) : `dims of ${kindOf(dims)}`;
    throw new TypeError(`${quoted(port.name)} must be {data, dims: [...]}, but got ${got}`);
  }
  const arrays = ARRAYS[port.dtype];
  if (!ArrayBuffer.isView(data) || !arrays.includes(data[Symbol.toStringTag])) {
    const expected = `${quoted(port.name)} must be ${port.dtype}, as ${arrays[0]}`;
    throw new TypeError(`${expected}, but its data is ${kindOf(data)}`);
  }
  let items = 1;
  for (let axis = 0; axis < dims.length; axis++) {
    if (!Number.isSafeInteger(dims[axis]) || dims[axis] < 0) {
      const got = `dim ${axis} is the ${typeof dims[axis]} ${String(dims[axis])}`;
      throw new RangeError(`${quoted(port.name)} must have whole dims of 0 or more, but ${got}`);
    }
    items = dims[axis] && items * dims[axis];
  }
  if (data.length !== lengthOf(port, items)) {
    const expected = `has the dims [${dims.join(", ")}], so it needs ${lengthOf(port, items)}`;
    throw new RangeError(`${quoted(port.name)} ${expected} numbers, but it has ${data.length}`);
  }
}

/** Put an array first among those that are kept for later calls. */
function keep(arrays, array, most) {
  if (arrays.unshift(array) > most) arrays.pop();
  return array;
}

const spareArrays = new WeakMap(); // For each tensor that is reused, its arrays of other lengths.

/** Give a reused tensor an array of this class and length. */
function resize(tensor, kind, length) {
  const old = tensor.data;
  const isOwnKind = ArrayBuffer.isView(old) && old[Symbol.toStringTag] === kind;
  if (isOwnKind && old.length === length) return;
  if (!spareArrays.has(tensor)) spareArrays.set(tensor, []);
  const spares = spareArrays.get(tensor);
  for (let k = 0; k < spares.length; k++) {
    if (spares[k].length === length && spares[k][Symbol.toStringTag] === kind) {
      tensor.data = spares[k];
      return;
    }
  }
  tensor.data = keep(spares, new globalThis[kind](length), KEPT_ARRAYS);
}

/** One instance of the WebAssembly module, which a model shares with its clones. */
class Library {
  #memory;
  #views = {};

  constructor(instance) {
    const own = ([name, value]) => [name.replace(`${ABOUT.name}_`, ""), value];
    this.call = Object.fromEntries(Object.entries(instance.exports).map(own));
    this.#memory = instance.exports.memory;
    this.result = this.allocate(8); // Where a function puts a handle or a generator.
  }

  /** The whole memory as this class of array. Growing the memory empties the views on it. */
  view(kind) {
    const view = this.#views[kind];
    if (view !== undefined && view.length) return view;
    return (this.#views[kind] = new globalThis[kind](this.#memory.buffer));
  }

  allocate(bytes) {
    const address = bytes <= MOST_BYTES ? this.call.malloc(bytes) >>> 0 : 0;
    if (!address) throw new RangeError(`cannot allocate ${bytes} bytes; use smaller sizes`);
    return address;
  }

  pointer(address) {
    return this.view("Uint32Array")[address >>> 2];
  }

  word(address) {
    const halves = this.view("Uint32Array");
    const high = halves[(address >>> 2) + 1];
    return high ? high * 2 ** 32 + halves[address >>> 2] : halves[address >>> 2];
  }

  setWord(address, number) {
    const halves = this.view("Uint32Array");
    halves[address >>> 2] = number;
    halves[(address >>> 2) + 1] = number > MOST_BYTES ? number / 2 ** 32 : 0;
  }

  /** Throw the C interface's message. A long one may have been cut within a character. */
  check(status, handle) {
    if (!status) return;
    const start = this.call.error(handle) >>> 0;
    const bytes = this.view("Uint8Array");
    const own = bytes.subarray(start, bytes.indexOf(0, start));
    const escaped = Array.from(own, (byte) => `%${byte.toString(16).padStart(2, "0")}`).join("");
    let message;
    try {
      message = decodeURIComponent(escaped);
    } catch {
      message = decodeURIComponent(escaped.replace(/%[c-f].(%[89ab].)*$/, ""));
    }
    throw Object.assign(new Error(message), { status: ABOUT.statuses[status] });
  }
}

/** An array of the C interface's tensors, with room for the shapes and data that are passed in. */
class Tensors {
  constructor(library, ports) {
    this.library = library;
    this.ports = ports;
    this.address = library.allocate(TENSOR_BYTES * ports.length);
    this.rooms = ports.map(() => ({ address: 0, bytes: 0, views: [] }));
  }

  /** Call `use(tensors)`, and free them again. */
  static briefly(library, ports, use) {
    const tensors = new Tensors(library, ports);
    try {
      return use(tensors);
    } finally {
      tensors.free();
    }
  }

  at(number) {
    return this.address + TENSOR_BYTES * number;
  }

  write(record) {
    const { library, ports } = this;
    for (let number = 0; number < ports.length; number++) {
      const tensor = givenFor(ports[number], record, ports);
      checkTensor(ports[number], tensor);
      const { data, dims } = tensor;
      const shapeBytes = 16 * (dims.length + 1); // The data is then aligned for any dtype.
      const shape = this.#reserve(this.rooms[number], shapeBytes + data.byteLength);
      for (let axis = 0; axis < dims.length; axis++) library.setWord(shape + 8 * axis, dims[axis]);
      const start = (shape + shapeBytes) / data.BYTES_PER_ELEMENT;
      if (data.length) library.view(data[Symbol.toStringTag]).set(data, start);
      library.setWord(this.at(number), shape + shapeBytes);
      library.setWord(this.at(number) + 8, dims.length);
      library.setWord(this.at(number) + 16, shape);
    }
  }

  #reserve(room, bytes) {
    if (bytes > room.bytes) {
      this.library.call.free(room.address);
      room.address = room.bytes = 0;
      room.address = this.library.allocate(bytes);
      room.bytes = bytes;
    }
    return room.address;
  }

  /** Copy a tensor out, into `reused` if there is one. */
  read(number, reused) {
    const { library } = this;
    const kind = ARRAYS[this.ports[number].dtype][0];
    const rank = library.word(this.at(number) + 8);
    const shape = library.pointer(this.at(number) + 16);
    const dims = Array.isArray(reused?.dims) && reused.dims.length === rank ? reused.dims : [];
    let items = 1;
    for (let axis = 0; axis < rank; axis++) items *= dims[axis] = library.word(shape + 8 * axis);
    const length = lengthOf(this.ports[number], items);
    if (!reused) return { data: new globalThis[kind](length && this.#data(number, length)), dims };
    resize(reused, kind, length);
    if (length) reused.data.set(this.#data(number, length));
    reused.dims = dims;
    return reused;
  }

  /** A new view at each call would be garbage. An output moves between two places. */
  #data(number, length) {
    const address = this.library.pointer(this.at(number));
    const { views } = this.rooms[number];
    for (let k = 0; k < views.length; k++) {
      if (views[k].length === length && views[k].byteOffset === address) return views[k];
    }
    const whole = this.library.view(ARRAYS[this.ports[number].dtype][0]);
    return keep(views, new whole.constructor(whole.buffer, address, length), 2 * KEPT_ARRAYS);
  }

  readAll(record) {
    for (let number = 0; number < this.ports.length; number++) {
      const { name } = this.ports[number];
      if (Object.hasOwn(record, name) && isObject(record[name])) this.read(number, record[name]);
      else put(record, name, this.read(number));
    }
    return record;
  }

  free() {
    for (const room of this.rooms) this.library.call.free(room.address);
    this.library.call.free(this.address);
  }
}

function release(own) {
  own.library.call.destroy(own.handle);
  own.inputs?.free();
  own.outputs?.free();
}

// A clone that is dropped would otherwise hold its memory for as long as any of the others lives.
const dropped = new FinalizationRegistry(release);

const described = (ports) =>
  Object.freeze(ports.map(({ name, dtype, shape }) => ({ name, dtype, shape: shape?.slice() })));

class Model {
  #held;

  constructor(library, handle) {
    const own = { library, handle, inputs: null, outputs: null };
    try {
      own.inputs = new Tensors(library, ABOUT.inputs);
      own.outputs = new Tensors(library, ABOUT.outputs);
    } catch (error) {
      release(own);
      throw error;
    }
    dropped.register(this, (this.#held = own), this);
  }

  get #own() {
    if (!this.#held) throw new Error("the model was destroyed; create another");
    return this.#held;
  }

  #call(name, ...rest) {
    const { library, handle } = this.#own;
    library.check(library.call[name](handle, ...rest), handle);
  }

  get inputs() {
    return described(ABOUT.inputs);
  }

  get outputs() {
    return described(ABOUT.outputs);
  }

  get delay() {
    return ABOUT.delay ?? 0;
  }

  run(inputs, outputs) {
    const own = this.#own;
    checkRecord(inputs, ABOUT.inputs, "inputs");
    if (outputs !== undefined) checkRecord(outputs, ABOUT.outputs, "outputs");
    own.inputs.write(inputs);
    const status = own.library.call.run_tensors(own.handle, own.inputs.at(0), own.outputs.at(0));
    own.library.check(status, own.handle);
    return own.outputs.readAll(outputs ?? {});
  }

  flush(outputs) {
    const own = this.#own;
    if (ABOUT.delay === null) {
      throw new Error("only a stream can be flushed; export the model with --stream");
    }
    if (outputs !== undefined) checkRecord(outputs, ABOUT.outputs, "outputs");
    own.library.check(own.library.call.flush_tensors(own.handle, own.outputs.at(0)), own.handle);
    return own.outputs.readAll(outputs ?? {});
  }

  reset() {
    this.#call("reset");
  }

  clone() {
    const { library } = this.#own;
    this.#call("clone", library.result);
    return new Model(library, library.pointer(library.result));
  }

  destroy() {
    if (!this.#held) return;
    dropped.unregister(this);
    release(this.#held);
    this.#held = null;
  }

  seed(number) {
    if (typeof number !== "bigint" && !Number.isInteger(number)) {
      throw new TypeError(`a seed must be a whole number, but got ${String(number)}`);
    }
    this.#call("seed", BigInt(number));
  }

  get generator() {
    const { library } = this.#own;
    this.#call("get_generator", library.result);
    return library.view("BigUint64Array")[library.result / 8];
  }

  set generator(point) {
    if (typeof point !== "bigint") {
      throw new TypeError(`a generator must be a BigInt, but got ${kindOf(point)}`);
    }
    this.#call("set_generator", point);
  }

  /** `key(number)` is what the C function knows each port by. */
  #copies(ports, getter, key) {
    return Tensors.briefly(this.#own.library, ports, (tensors) => {
      const record = {};
      ports.forEach((port, number) => {
        this.#call(getter, key(number), tensors.at(number));
        put(record, port.name, tensors.read(number));
      });
      return record;
    });
  }

  get state() {
    return this.#copies(ABOUT.state, "get_state", (number) => number);
  }

  /** It is set in a clone, whose instance this then takes, so that a failure changes nothing. */
  set state(state) {
    checkRecord(state, ABOUT.state, "state");
    const copy = this.clone();
    try {
      Tensors.briefly(this.#own.library, ABOUT.state, (tensors) => {
        tensors.write(state);
        ABOUT.state.forEach((_, number) => copy.#call("set_state", number, tensors.at(number)));
      });
      [this.#own.handle, copy.#own.handle] = [copy.#own.handle, this.#own.handle];
    } finally {
      copy.destroy();
    }
  }

  get #weightPorts() {
    if (ABOUT.weights) return ABOUT.weights;
    throw new Error("the weights are compiled in; export the model with --replaceable");
  }

  get weights() {
    return this.#copies(this.#weightPorts, "get_weight", this.#own.library.call.weight_name);
  }

  set weights(weights) {
    const { library } = this.#own;
    checkRecord(weights, this.#weightPorts, "weights");
    const ports = ABOUT.weights.filter((port) => Object.hasOwn(weights, port.name));
    Tensors.briefly(library, ports, (tensors) => {
      tensors.write(weights);
      const texts = ports.map((port) => library.call.weight_name(ABOUT.weights.indexOf(port)));
      const names = library.allocate(4 * ports.length);
      try {
        library.view("Uint32Array").set(texts, names / 4);
        this.#call("set_weights", ports.length, names, tensors.at(0));
      } finally {
        library.call.free(names);
      }
    });
  }
}

for (const port of ABOUT.inputs.filter((port) => port.default)) {
  const { buffer } = Uint8Array.from(port.default.bytes);
  port.default.data = new globalThis[ARRAYS[port.dtype][0]](buffer);
}

/** A file of another export would read these inputs as other types, so each names its own. */
function checked(module) {
  if (WebAssembly.Module.customSections(module, ABOUT.mark).length) return module;
  throw new Error(`this is not the ${ABOUT.name}.wasm that was exported with ${ABOUT.name}.mjs`);
}

function bytesOf(source) {
  const isBuffer = source?.[Symbol.toStringTag] === "ArrayBuffer";
  if (isBuffer || ArrayBuffer.isView(source)) return source;
  const expected = `the bytes of ${ABOUT.name}.wasm or a WebAssembly.Module`;
  throw new TypeError(`expected ${expected}, but got ${kindOf(source)}`);
}

function modelOf(instance) {
  const library = new Library(instance);
  library.check(library.call.create(library.result), 0);
  const model = new Model(library, library.pointer(library.result));
  model.seed(Math.floor(Math.random() * 2 ** 53)); // The module itself has no clock.
  return model;
}

async function compiled(source) {
  if (source instanceof WebAssembly.Module) return source;
  if (typeof source?.arrayBuffer !== "function") return WebAssembly.compile(bytesOf(source));
  if (source.ok === false) throw new Error(`cannot load ${source.url}: status ${source.status}`);
  return WebAssembly.compile(await source.arrayBuffer());
}

async function ownFile() {
  if (typeof URL !== "function" || typeof fetch !== "function") {
    const advice = "give create its bytes or a WebAssembly.Module, as in processorOptions";
    throw new Error(`${ABOUT.name}.wasm cannot be fetched from here; ${advice}`);
  }
  const url = new URL("./__NAME__.wasm", import.meta.url); // Bundlers look for this form.
  if (url.protocol !== "file:" || !globalThis.process?.versions?.node) return fetch(url);
  const files = "node:fs/promises";
  return (await import(/* webpackIgnore: true */ /* @vite-ignore */ files)).readFile(url);
}

let ownModule;

export async function create(source) {
  if (source === undefined) ownModule ??= await compiled(await ownFile());
  const module = source === undefined ? ownModule : await compiled(await source);
  return modelOf(await WebAssembly.instantiate(checked(module)));
}

export function createSync(source) {
  const isModule = source instanceof WebAssembly.Module;
  const module = isModule ? source : new WebAssembly.Module(bytesOf(source));
  return modelOf(new WebAssembly.Instance(checked(module)));
}

export default create;
