using Workerd = import "/workerd/workerd.capnp";

const config :Workerd.Config = (
  services = [
    (name = "main", worker = .worker),
    (name = "loopback", network = (allow = ["127.0.0.1/32"])),
  ],
  sockets = [(name = "http", http = (), service = "main")],
);

const worker :Workerd.Worker = (
  modules = [
    (name = "worker.js", esModule = embed "worker.js"),
    (name = "host.js", esModule = embed "host.js"),
    (name = "wasm_tests.js", esModule = embed "wasm_tests.js"),
    (name = "wasm_tests_bg.wasm", wasm = embed "wasm_tests_bg.wasm"),
  ],
  # The oldest date that the manual allows.
  compatibilityDate = "2024-11-11",
  globalOutbound = "loopback",
);
