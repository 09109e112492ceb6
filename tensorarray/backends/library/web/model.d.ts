/** Numbers packed in row-major order. A complex number is two, and a 16-bit float is its bits. */
export interface Tensor<Data> {
  data: Data;
  dims: number[];
}

/** A tensor that is only read. */
export interface Given<Data> {
  readonly data: Data;
  readonly dims: ArrayLike<number>;
}

export interface Inputs {__INPUTS__}

export interface Outputs {__OUTPUTS__}

export interface State {__STATE__}

export interface Weights {__WEIGHTS__}

export interface Port<Name> {
  name: Name;
  dtype: string;
  /** A free dim is null. A tensor of any rank has no shape. */
  shape?: (number | null)[];
}

/** A call that fails throws an `Error`, and changes nothing. */
export interface Model {
  readonly inputs: readonly Port<keyof Inputs>[];
  readonly outputs: readonly Port<keyof Outputs>[];
  /** The most input steps by which a stream's output lags. */
  readonly delay: number;
  /**
   * Runs the model, or a stream's next piece. The results are new arrays. Given `outputs`, which
   * may start as `{}`, it overwrites and returns those instead, and so makes no garbage.
   */
  run(inputs: Inputs, outputs?: Partial<Outputs>): Outputs;
  /** Ends a stream: gives the outputs that are still due, and resets the model. */
  flush(outputs?: Partial<Outputs>): Outputs;
  /** Puts the state back to what it was at first. */
  reset(): void;
  /** Makes another instance with copies of the state and the generator. It shares the weights. */
  clone(): Model;
  /** Frees the instance now, and not when it is collected. It cannot be used afterwards. */
  destroy(): void;
  /** Makes the random draws from here on repeatable. */
  seed(seed: number | bigint): void;
  /** The point that the random draws have reached. */
  generator: bigint;
  /** Copies of what the model keeps between runs. Assigning such an object restores it. */
  state: State;
  /** With `--replaceable`: copies of the weights. Assigning replaces those that are named. */
  get weights(): Weights;
  set weights(weights: Partial<Weights>);
}

/** The bytes of __NAME__.wasm, or a `WebAssembly.Module` that was compiled from them. */
export type Source = ArrayBuffer | ArrayBufferView | object;

/** Makes an instance. It also takes `fetch(url)`. By default it loads the file beside this one. */
export function create(source?: Source): Promise<Model>;

/** As `create`, at once, as the constructor of an AudioWorkletProcessor needs it. */
export function createSync(source: Source): Model;

export default create;
