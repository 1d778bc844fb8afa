import { SignedOut, signIn } from "./api.js";
import { box, el, form, note } from "./dom.js";
import { entries } from "./entries.js";
import { recent, review } from "./matches.js";
import { overview } from "./overview.js";
import { thresholds } from "./thresholds.js";
import { trial } from "./trial.js";

const PAGES = {
  overview: ["Overview", overview],
  matches: ["Matches", recent],
  review: ["Review", review],
  entries: ["Entries", entries],
  thresholds: ["Thresholds", thresholds],
  try: ["Try", trial],
};
const REFRESH_MS = 10_000;
const [nav, main, notice] = ["nav", "main", "#notice"].map((name) => document.querySelector(name));
const current = () => (Object.hasOwn(PAGES, location.hash.slice(1)) ? location.hash.slice(1) : "overview");

async function show() {
  const link = new URLSearchParams(location.hash.slice(1)).get("link");
  if (link) {
    history.replaceState(null, "", "#overview");
    await signIn(link);
  }
  const page = current();
  const content = await PAGES[page][1](show);
  if (page !== current()) return;
  const links = Object.entries(PAGES).map(([name, [title]]) => el("a", { href: `#${name}`, "aria-current": name === page && "page" }, title));
  nav.replaceChildren(...links);
  main.replaceChildren(box("stack", content));
  notice.hidden = true;
}

function askForKey() {
  const key = el("input", { type: "password", required: "", "aria-label": "Admin key", placeholder: "Admin key" });
  const advice = note("Run ", el("code", {}, "paracache dashboard"), " on the server, or enter the admin key.");
  const submit = el("button", { class: "primary" }, "Sign in");
  nav.replaceChildren();
  main.replaceChildren(form("card narrow", () => signIn(key.value).then(show), el("h1", {}, "Sign in"), advice, key, submit));
}

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  if (event.reason instanceof SignedOut) askForKey();
  notice.textContent = event.reason.message;
  notice.hidden = !event.reason.message;
});
addEventListener("hashchange", show);
setInterval(() => {
  const isInUse = main.contains(document.activeElement) || main.querySelector("details[open]");
  if (current() === "overview" && nav.children.length && !document.hidden && !isInUse) show();
}, REFRESH_MS);
show();
