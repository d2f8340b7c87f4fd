import { run } from "./host.js";
import * as exports from "./wasm_tests.js";
import module from "./wasm_tests_bg.wasm";

exports.initSync({ module });

export default {
  async fetch(request) {
    try {
      return Response.json({ result: await run(exports, await request.json()) });
    } catch (error) {
      return new Response(error.stack, { status: 500 });
    }
  },
};
