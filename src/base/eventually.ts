/** A value that an in-process store has at once, and a remote one later. */
export type Eventually<Value> = Value | Promise<Value>;

/** `then`, without the promise and its tick where the value is already there. */
export function andThen<Value, Result>(
  value: Eventually<Value>,
  next: (value: Value) => Eventually<Result>,
): Eventually<Result> {
  return value instanceof Promise ? value.then(next) : next(value);
}
