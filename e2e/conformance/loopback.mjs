// A preload that keeps the suite's servers off other interfaces. Giving `listen` a host would make
// it asynchronous, and the suite reads the port at once, so the step after that is wrapped.
import { Server } from "node:net";

const bind = Server.prototype._listen2;
Server.prototype._listen2 = function (_address, port, _family, ...rest) {
  return bind.call(this, "127.0.0.1", port, 4, ...rest);
};
