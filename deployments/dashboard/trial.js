import { call } from "./api.js";
import { box, card, el, form, heading, note, pill, select, table } from "./dom.js";
import { marked } from "./matches.js";
import { MODES } from "./thresholds.js";

export async function trial() {
  let mode = "strict";
  const field = (example) => el("textarea", { rows: 3, required: "", maxlength: 2000 }, example);
  const [a, b] = [field("How do I lock my card?"), field("How do I unlock my card?")];
  const result = box("stack");

  async function compare() {
    const { hit, reason, steps } = await call("POST", "explain", { a: a.value, b: b.value, mode });
    const rows = steps.map((step) => [step.name, step.passed ? pill("Pass", "good") : pill("Fail", "bad"), box("prompt", step.detail)]);
    result.replaceChildren(card(hit ? "Hit" : `Miss: ${reason}`, marked(a.value, b.value), table(["Step", "Verdict", "Detail"], rows)));
  }

  const labelled = (name, input) => el("label", {}, note(name), input);
  const controls = box("row", note("Nothing is stored."), select("Mode", MODES, mode, (chosen) => (mode = chosen)), el("button", { class: "primary" }, "Compare"));
  return [heading("Try two questions"), form("card", compare, box("columns", labelled("In the cache", a), labelled("Asked", b)), controls), result];
}
