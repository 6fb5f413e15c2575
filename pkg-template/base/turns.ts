/** Returns a function that runs each job once those before it have settled. */
export function takingTurns(): <T>(job: () => Promise<T>) => Promise<T> {
  let last: Promise<unknown> = Promise.resolve();
  return (job) => {
    const result = last.then(job);
    // Keeps neither the result nor the error.
    last = Promise.allSettled([result]).then(() => {});
    return result;
  };
}
