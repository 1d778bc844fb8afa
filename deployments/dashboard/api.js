export class SignedOut extends Error {}

export async function call(method, path, body, token = sessionStorage.getItem("session")) {
  if (!token) throw new SignedOut();
  const reply = await fetch(`admin/${path}`, {
    method,
    headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
    body: body && JSON.stringify(body),
  });
  if (reply.status === 401) throw new SignedOut("That key or link is wrong, or has expired.");
  const answer = await reply.json().catch(() => ({}));
  if (!reply.ok) throw new Error(answer.error?.message ?? `The server answered ${reply.status}.`);
  return answer;
}

export const get = (path, query = {}) => call("GET", `${path}?${new URLSearchParams(query)}`);

export async function signIn(secret) {
  sessionStorage.setItem("session", (await call("POST", "session", undefined, secret)).token);
}
