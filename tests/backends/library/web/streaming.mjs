// Feeds a clip to the stream in pieces. It uses nothing that an AudioWorklet lacks.
import known from "./known.mjs";

export const floats = ({ data, dims }) => ({ data: Float32Array.from(data), dims });

/** Return the output's numbers, with the pieces joined along the last axis. */
export function streamed(model) {
  const { data, dims } = known.echo.x;
  const bounds = [0, 0, 1, 2, 2, 9, 10, dims[2]];
  const results = bounds.slice(1).map((stop, k) => {
    const piece = data.filter((_, at) => at % dims[2] >= bounds[k] && at % dims[2] < stop);
    const x = floats({ data: piece, dims: [dims[0], dims[1], stop - bounds[k]] });
    return model.run({ x, gain: floats(known.echo.gain) }).y;
  });
  results.push(model.flush().y);
  const row = (k) => results.flatMap((y) => [...y.data.slice(k * y.dims[2], (k + 1) * y.dims[2])]);
  return Array.from({ length: dims[0] * results[0].dims[1] }, (_, k) => row(k)).flat();
}

/** Return the message for a wrong shape, and then what the same model gives. */
export function afterAnError(model) {
  try {
    model.run({ x: floats({ data: [1], dims: [1, 1, 1] }), gain: floats(known.echo.gain) });
  } catch (error) {
    return [error.message, streamed(model)];
  }
}
