self.onmessage = async ({ data: { module, args } }) => {
  try {
    self.postMessage({ value: await (await import(module)).default(...args) });
  } catch (error) {
    self.postMessage({ error: `${error}\n${error?.stack}` });
  }
};
