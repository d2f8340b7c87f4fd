// What the test crate imports, in both runtimes.
export function run(exports, { name, args, interlude }) {
  return new Promise((resolve, reject) => {
    globalThis.host = {
      panicked: (message) => reject(new Error(message)),
      later: (value) => new Promise((resolve) => setTimeout(resolve, 50, value)),
      interlude: async () => void (await fetch(interlude, { mode: "no-cors" })),
    };
    exports[name](...args).then(resolve, reject);
  });
}
