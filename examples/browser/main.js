import init, { connect } from "./pkg/browser.js";
import { element, showText } from "./view.js";

let connection;
let tools = [];

// Runs `action` when the form is sent, one at a time, and shows its text or its error in `output`.
function onSubmit(form, output, action) {
  const button = element(form).querySelector("button");
  element(form).onsubmit = async (event) => {
    event.preventDefault();
    button.disabled = true;
    try {
      showText(output, await action());
    } catch (error) {
      showText(output, error.message, "error");
    }
    button.disabled = false;
  };
  button.disabled = false;
}

function showTool() {
  const { name, description, inputSchema } = tools[element("tools").selectedIndex];
  const defaults = Object.entries(inputSchema?.properties ?? {}).map(([key, it]) => [key, it.default ?? ""]);
  showText("name", name);
  showText("description", description ?? "");
  showText("result", "");
  element("arguments").value = JSON.stringify(Object.fromEntries(defaults), null, 2);
  element("progress").hidden = true;
}

await init();
element("tools").onchange = showTool;

onSubmit("connect", "status", async () => {
  showText("status", "Connecting…");
  element("call").hidden = true;
  // This drops the last client, which ends its session.
  connection?.free();
  connection = undefined;
  connection = await connect(element("url").value);
  tools = JSON.parse(await connection.tools());
  if (tools.length === 0) return "Connected. The server has no tools.";
  element("tools").replaceChildren(...tools.map(({ name }) => new Option(name, name)));
  element("tools").selectedIndex = 0;
  element("call").hidden = false;
  showTool();
  return `Connected. The server has ${tools.length} ${tools.length === 1 ? "tool" : "tools"}.`;
});

onSubmit("call", "result", () => {
  showText("result", "Running…");
  element("progress").hidden = true;
  return connection.call(element("tools").value, element("arguments").value);
});
