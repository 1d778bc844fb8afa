import { call, get } from "./api.js";
import { box, card, el, heading, note, pill } from "./dom.js";
import { ago, count } from "./format.js";

const SHOWN = 25;
const segmenter = new Intl.Segmenter([], { granularity: "word" });

// Marks the words outside the longest sequence that both texts share, so a word that moved is marked too.
export function marked(first, second) {
  const [a, b] = [first, second].map((text) => [...segmenter.segment(text)]);
  const [wordsA, wordsB] = [a, b].map((pieces) => pieces.filter((piece) => piece.segment.trim()));
  const same = (i, j) => wordsA[i].segment.toLowerCase() === wordsB[j].segment.toLowerCase();
  const longest = Array.from({ length: wordsA.length + 1 }, () => new Uint16Array(wordsB.length + 1));
  for (let i = wordsA.length - 1; i >= 0; i--) {
    for (let j = wordsB.length - 1; j >= 0; j--) {
      longest[i][j] = same(i, j) ? longest[i + 1][j + 1] + 1 : Math.max(longest[i + 1][j], longest[i][j + 1]);
    }
  }
  const shared = new Set();
  for (let i = 0, j = 0; i < wordsA.length && j < wordsB.length; ) {
    if (same(i, j)) shared.add(wordsA[i++]).add(wordsB[j++]);
    else if (longest[i + 1][j] >= longest[i][j + 1]) i++;
    else j++;
  }
  const show = (piece) => (shared.has(piece) || !piece.segment.trim() ? piece.segment : el("mark", {}, piece.segment));
  const side = (name, pieces) => el("div", {}, note(name), box("prompt", pieces.map(show)));
  return box("columns", side("In the cache", a), side("Asked", b));
}

export function matchCard(match, title) {
  const verdict = (correct) => (correct ? pill("Judged right", "good") : pill("Judged wrong: never served again", "bad"));
  const button = (text, tone, correct) => {
    const onclick = () => call("POST", `matches/${match.id}`, { correct }).then(() => actions.replaceChildren(verdict(correct)));
    return el("button", { class: tone, onclick }, text);
  };
  const actions = box("row", match.correct === null ? [button("Right", "good", true), button("Wrong", "bad", false)] : verdict(match.correct));
  const facts = [match.score !== null && `score ${match.score.toFixed(3)}`, match.mode, `entry ${match.entry}`, match.tenant.slice(0, 24), match.namespace, ago(match.created_at)];
  return card(
    title,
    marked(match.stored, match.question),
    box("row", note(facts.filter(Boolean).join(" · ")), actions),
    el("details", { class: "small" }, el("summary", {}, "The stored answer"), box("prompt", match.answer)),
  );
}

async function listing(kind, empty) {
  const { matches } = await get("matches", { kind, limit: SHOWN });
  return matches.length ? matches.map((match) => matchCard(match)) : box("empty", empty);
}

export async function recent(refresh) {
  return [
    heading("Recent matches", el("button", { onclick: refresh }, "Refresh")),
    note("A verdict here corrects the cache. Only those from the review queue measure it."),
    await listing("recent", "Semantic hits appear here, with their differing words marked."),
  ];
}

export async function review(refresh) {
  const [cards, stats] = await Promise.all([listing("audit", "Nothing awaits a verdict."), get("stats")]);
  return [
    heading("Review queue", pill(`${count(stats.awaiting_review)} waiting`, "quiet"), el("button", { onclick: refresh }, "Next")),
    note("A random sample of semantic hits. Judge them in order: skipping the dull ones would skew the wrong-hit figure."),
    cards,
  ];
}
