import { box, el, svg } from "./dom.js";

const [LEFT, BOTTOM, TOP] = [50, 22, 8];

function roundUp(value) {
  const magnitude = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 4, 6, 8, 10].find((step) => step * magnitude >= value) * magnitude;
}

// Each line is {name, tone, values}, where a null value leaves a gap.
export function chart({ xs, lines, formatX, formatY, top, empty, width = 340, height = 170 }) {
  const values = lines.flatMap((line) => line.values).filter((value) => value !== null);
  if (!values.length) return box("empty", empty);
  const highest = top ?? roundUp(Math.max(...values) || 1);
  const x = (at) => LEFT + ((width - LEFT) * at) / Math.max(1, xs.length - 1);
  const y = (value) => TOP + (height - TOP - BOTTOM) * (1 - Math.min(1, value / highest));
  const grid = [0, highest / 2, highest].map((value) => [
    svg("line", { class: "grid", x1: LEFT, x2: width, y1: y(value), y2: y(value) }),
    svg("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, formatY(value)),
  ]);
  const ticks = Object.entries({ start: 0, middle: xs.length >> 1, end: xs.length - 1 }).map(([anchor, at]) =>
    svg("text", { x: x(at), y: height - 4, "text-anchor": anchor }, formatX(xs[at])),
  );
  const drawn = lines.map(({ name, tone, values }) => {
    const has = (at) => (values[at] ?? null) !== null;
    const path = values.map((value, at) => (has(at) ? `${has(at - 1) ? "L" : "M"}${x(at)} ${y(value)}` : "")).join("");
    const points = values.map((value, at) => {
      const place = { cx: x(at), cy: y(value), r: 3.5, class: has(at - 1) || has(at + 1) ? "" : "alone" };
      return has(at) && svg("circle", place, svg("title", {}, `${name}, ${formatX(xs[at])}: ${formatY(value)}`));
    });
    return svg("g", { class: tone }, svg("path", { class: "line", d: path }), points);
  });
  const label = lines.map((line) => line.name).join(", ");
  const key = lines.map(({ name, tone }) => el("span", { class: tone }, tone.includes("dashed") ? "╌ " : "━ ", name, " \u2003"));
  return [
    svg("svg", { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label }, grid, ticks, drawn),
    box("small", key),
  ];
}
