// Elements are built only here, and strings only ever become text nodes, so a prompt cannot become markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

export const el = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const box = (className, ...children) => el("div", { class: className }, children);
export const note = (...children) => el("p", { class: "quiet small" }, children);
export const pill = (text, tone) => el("span", { class: `pill ${tone}` }, text);
export const card = (title, ...children) => el("section", { class: "card" }, title && el("h2", {}, title), children);
export const heading = (title, ...controls) => box("row", el("h1", {}, title), controls);

export function table(columns, rows) {
  const cells = (tag, values) => el("tr", {}, values.map((value) => el(tag, {}, value)));
  return box("scroll", el("table", {}, cells("th", columns), rows.map((row) => cells("td", row))));
}

export function select(label, choices, chosen, onChange) {
  const options = Object.entries(choices).map(([value, text]) => el("option", { value, selected: value === chosen }, text));
  return el("select", { "aria-label": label, onchange: (event) => onChange(event.target.value) }, options);
}

export function form(className, onSubmit, ...children) {
  const onsubmit = (event) => (event.preventDefault(), onSubmit());
  return el("form", { class: className, onsubmit }, children);
}
