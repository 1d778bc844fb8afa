import { get } from "./api.js";
import { chart } from "./chart.js";
import { box, card, el, heading, note, select } from "./dom.js";
import { percent } from "./format.js";

export const MODES = { strict: "strict", broad: "broad" };
let mode = "strict";

export async function thresholds(refresh) {
  const [{ points }, settings] = await Promise.all([get("trade-off", { mode }), get("settings")]);
  const shared = { xs: points.map((point) => point.threshold), formatX: (at) => at.toFixed(3), formatY: percent, width: 540, height: 260 };
  const line = (name, tone, value) => ({ name, tone, values: points.map(value) });
  const wrong = [
    line("Audited", "bad", (point) => point.wrong),
    line("95% upper bound", "bad dashed", (point) => point.bound),
    line("Budget", "quiet dashed", () => (points[0].wrong === null ? null : settings.max_wrong)),
  ];
  const top = Math.min(1, Math.ceil(20 * Math.max(settings.max_wrong, points[0]?.bound ?? 0)) / 10);
  return [
    heading("Threshold trade-off", select("Mode", MODES, mode, (chosen) => ((mode = chosen), refresh()))),
    note(
      `A hit now needs a score of ${settings[`${mode}_score`].toFixed(3)}. The plots show what a higher one would do to the sampled hits. `,
      el("code", {}, `paracache calibrate --max-wrong ${settings.max_wrong}`),
      " picks one and applies it.",
    ),
    box(
      "columns",
      card("Semantic hits that are kept", chart({ ...shared, top: 1, empty: "No semantic hit has been sampled yet.", lines: [line("Kept", "good", (point) => point.kept)] })),
      card("Of those, wrong", chart({ ...shared, top, empty: "Judge some hits in the review queue first.", lines: wrong })),
    ),
  ];
}
