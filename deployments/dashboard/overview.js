import { get } from "./api.js";
import { chart } from "./chart.js";
import { box, card, heading, note, pill, select, table } from "./dom.js";
import { count, duration, milliseconds, percent } from "./format.js";
import { matchCard } from "./matches.js";

const RANGES = { 15: "Last 15 minutes", 60: "Last hour", 1440: "Last day", 10080: "Last week" };
let minutes = "60";

const tile = (name, figure, detail) => card(null, note(name), box("figure", figure), note(detail));

function tiles(stats) {
  const { shadow, prices, mode } = stats.configured;
  const totals = shadow && stats.shadow.requests ? stats.shadow : { ...stats, requests: stats.hits + stats.misses + stats.bypasses };
  const saved = shadow ? "would be saved" : "saved";
  const audit = stats.wrong_hits[mode] ?? stats.wrong_hits.strict;
  const certainty = audit.judged ? `${audit.interval.map(percent).join(" to ")}, from ${count(audit.judged)} audited` : "None audited yet";
  return box(
    "tiles",
    tile(shadow ? "Hit rate, if it served" : "Hit rate", totals.requests ? percent(totals.hit_rate) : "–", `${count(totals.hits)} of ${count(totals.requests)} requests, all time`),
    tile("Wrong semantic hits", audit.judged ? percent(audit.share) : "–", certainty),
    tile(`Tokens ${saved}`, count(totals.tokens_saved), `and ${duration(totals.upstream_seconds_saved)} of waiting`),
    prices && tile(`Money ${saved}`, count(totals.money_saved), "at your configured prices"),
    tile("Entries", count(stats.entries), `${count(stats.warmed_entries)} warmed, ${count(stats.evictions)} evicted`),
  );
}

function charts(points, prices) {
  const style = minutes > 1440 ? { weekday: "short", hour: "numeric" } : { timeStyle: "short" };
  const shared = {
    xs: points.map((point) => point.at),
    formatX: (at) => new Date(1000 * at).toLocaleString([], style),
    empty: "No requests in this period",
  };
  const line = (name, tone, value) => ({ name, tone, values: points.map((point) => (point.requests ? value(point) : null)) });
  const latency = [line("Hits", "good", (point) => point.hit_ms), line("Misses", "other", (point) => point.miss_ms)];
  const [name, field] = prices ? ["Money saved", "money_saved"] : ["Tokens saved", "tokens_saved"];
  return box(
    "columns",
    card("Hit rate", chart({ ...shared, top: 1, formatY: percent, lines: [line("Hit rate", "good", (point) => point.hits / point.requests)] })),
    card("Mean time to first byte", chart({ ...shared, formatY: milliseconds, lines: latency })),
    card("Savings", chart({ ...shared, formatY: count, lines: [line(name, "good", (point) => point[field])] })),
  );
}

function stages(stats) {
  const names = new Set(["Gateway", ...Object.keys(stats.stages)]);
  const rows = [...names].map((name) => [
    name,
    stats.replicas[name] ?? "–",
    stats.stage_failures[name.toLowerCase().replace(/\d+$/, "")] ?? 0,
    stats.stages[name] === null ? pill("Not answering", "bad") : pill("Up", "good"),
  ]);
  return card("Stages", table(["Stage", "Replicas", "Failures", "State"], rows));
}

function reasons(stats) {
  const rows = Object.entries({ ...stats.misses_by_reason, ...stats.bypasses_by_reason }).sort((a, b) => b[1] - a[1]);
  const listed = table(["Reason", "Requests"], rows.slice(0, 6).map(([reason, times]) => [reason, count(times)]));
  return card("Why requests missed", rows.length ? listed : box("empty", "Point an application's base URL at /v1 on this server."));
}

export async function overview(refresh) {
  const [stats, { points }, { matches }] = await Promise.all([get("stats"), get("history", { minutes }), get("matches", { limit: 1 })]);
  const range = select("Period", RANGES, minutes, (chosen) => ((minutes = chosen), refresh()));
  return [
    heading("Overview", stats.configured.shadow && pill("Shadow mode: the LLM answers every request", "other"), range),
    tiles(stats),
    charts(points, stats.configured.prices),
    matches.map((match) => matchCard(match, "Latest semantic hit")),
    box("columns", stages(stats), reasons(stats)),
  ];
}
