// What the page shows. A server's words are only ever set as text, never as HTML.

export const element = (id) => document.getElementById(id);

export function showText(id, textContent, className = "") {
  Object.assign(element(id), { textContent, className });
}

export function showProgress(done, total) {
  const bar = element("progress");
  bar.hidden = false;
  if (total) bar.value = done / total;
  else bar.removeAttribute("value");
}

export async function ask(message, schema) {
  const { properties = {}, required = [] } = JSON.parse(schema);
  const dialog = element("question").content.firstElementChild.cloneNode(true);
  dialog.querySelector("p").textContent = message;
  const fields = Object.entries(properties).map(([name, { title, type, default: preset }]) => {
    const [label, input] = [document.createElement("label"), document.createElement("input")];
    input.required = required.includes(name);
    input.placeholder = preset ?? (type === "string" ? "" : `${type}, in JSON`);
    label.append(title ?? name, input);
    dialog.querySelector("fieldset").append(label);
    return { name, type, input };
  });
  document.body.append(dialog);
  dialog.showModal();
  await new Promise((resolve) => (dialog.onclose = resolve));
  dialog.remove();
  if (dialog.returnValue !== "accept") return undefined;

  // All but text is typed as JSON. The client checks the values, and fills in the defaults.
  const value = ({ type, input }) => (type === "string" ? input.value : JSON.parse(input.value));
  const filled = fields.filter(({ input }) => input.value !== "");
  return JSON.stringify(Object.fromEntries(filled.map((field) => [field.name, value(field)])));
}
