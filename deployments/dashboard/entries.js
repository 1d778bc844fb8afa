import { call, get } from "./api.js";
import { box, card, el, form, heading, note, pill, select, table } from "./dom.js";
import { ago, count } from "./format.js";

const FILTERS = { contains: "Question contains", similar_to: "Similar to", tag: "Tag", namespace: "Namespace", tenant: "Tenant" };
const SHOWN_CHARACTERS = 2000;

function row(entry) {
  const onclick = async (event) => {
    if (!confirm(`Delete entry ${entry.id}?`)) return;
    await call("DELETE", `entries/${entry.id}`);
    event.target.closest("tr").remove();
  };
  const owner = [entry.model, entry.namespace, entry.tenant?.slice(0, 16) ?? "all tenants", ...entry.tags];
  return [
    entry.id,
    box("prompt", entry.question.slice(0, SHOWN_CHARACTERS)),
    box("prompt quiet", entry.format === "embedding" ? "An embedding" : entry.answer.slice(0, SHOWN_CHARACTERS)),
    [note(owner.filter(Boolean).join(" · ")), entry.warmed && pill("Warmed", "other")],
    count(entry.hits),
    note(ago(entry.created_at)),
    el("button", { class: "bad", onclick }, "Delete"),
  ];
}

export async function entries() {
  let filter = "contains";
  const text = el("input", { type: "search", "aria-label": "Search", placeholder: "Search" });
  const results = card(null);

  async function show(page = {}) {
    const found = await get("entries", { ...(text.value && { [filter]: text.value }), ...page, limit: 25 });
    const listed = table(["Id", "Question", "Answer", "For", "Hits", "Made", ""], found.entries.map(row));
    const older = found.next && box("row", el("button", { onclick: () => show({ before: found.next }) }, "Older"));
    results.replaceChildren(box("stack", found.entries.length ? listed : box("empty", text.value ? "No entry matches." : "The cache is empty."), older));
  }

  await show();
  const search = form("row", show, select("Search by", FILTERS, filter, (chosen) => (filter = chosen)), text, el("button", {}, "Search"));
  return [heading("Entries", search), results];
}
