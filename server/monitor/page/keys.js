// The tabs, and the second one's sign-in and requests. The password is kept only in a variable, so a reload signs out.
import { drawHotKeys, drawPatterns, drawWhy } from "./answers.js";
import { drawCurve } from "./curve.js";
import { byId, html, show } from "./dom.js";
import { percentEncoded, percentEncodedName, readReplies } from "./resp.js";

const PERIOD_MS = 3000;
const PATIENCE_MS = 8000;
const [UNAUTHORIZED, FORBIDDEN] = [401, 403];

let account = null; // replaced at each sign-in, so that a late answer to an earlier one is recognised
let timer = null;

const isOpen = () => location.hash === "#keys";

// Returns the replies to the path's commands. An error has the response's status.
async function ask(path, headers) {
  const response = await fetch(path, { headers, signal: AbortSignal.timeout(PATIENCE_MS) }).catch(() => {
    throw new Error("The node does not answer.");
  });
  if (response.status === 431) throw new Error("That is too long for the page. Ask with another client.");
  const replies = readReplies(new Uint8Array(await response.arrayBuffer()));
  if (!response.ok) throw Object.assign(replies[0] ?? new Error("The node refused."), { status: response.status });
  if (replies[0] instanceof Error) throw replies[0];
  return replies.slice(1, -1); // without those to HELLO and QUIT
}

function report(problem) {
  byId("problem").hidden = !problem;
  byId("problem").textContent = problem?.message ?? "";
}

function showSignedIn(isSignedIn) {
  byId("sign-in").hidden = isSignedIn;
  byId("answers").hidden = byId("sign-out").hidden = !isSignedIn;
}

function signOut(problem) {
  account = null;
  for (const id of ["patterns", "misses", "hot-keys", "why"]) show(byId(id));
  byId("ask").reset();
  showSignedIn(false);
  report(problem);
}

function drawOrExplain(id, draw, reply) {
  const parent = byId(id);
  show(parent, reply instanceof Error ? html("p", { class: "empty" }, reply.message) : draw(reply, parent.clientWidth));
}

async function refresh() {
  clearTimeout(timer);
  const asker = account;
  if (!asker || !isOpen() || document.hidden) return;
  const replies = await ask("keys", asker).catch((error) => error);
  if (asker !== account) return;
  if (replies.status === UNAUTHORIZED) return signOut(replies);
  clearTimeout(timer);
  timer = setTimeout(refresh, PERIOD_MS);
  if (replies instanceof Error) return report(replies);
  report(null);
  showSignedIn(true);
  drawOrExplain("patterns", drawPatterns, replies[0]);
  drawOrExplain("misses", drawCurve, replies[1]);
  drawOrExplain("hot-keys", drawHotKeys, replies[2]);
}

function signIn(event) {
  event.preventDefault();
  account = { Authorization: `Lapse ${percentEncoded(byId("user").value)}:${percentEncoded(byId("password").value)}` };
  byId("password").value = "";
  byId("sign-out").textContent = `Sign out ${byId("user").value}`;
  refresh();
}

async function askWhy(event) {
  event.preventDefault();
  const [asker, key, database] = [account, byId("key").value, byId("database").valueAsNumber];
  const headers = { ...asker, "Lapse-Key": percentEncodedName(key), ...(database && { "Lapse-Database": database }) };
  const replies = await ask("keys/why", headers).catch((error) => [error]);
  if (asker !== account || key !== byId("key").value) return;
  drawOrExplain("why", (reply) => drawWhy(key, reply), replies.find((each) => each instanceof Error) ?? replies.at(-1));
}

// The form appears only once the node has said that it would take a password over this connection.
async function offerSignIn() {
  const refusal = await ask("keys", {}).catch((error) => error);
  if (account) return;
  byId("sign-in").hidden = refusal.status !== UNAUTHORIZED;
  report(refusal.status === UNAUTHORIZED ? null : refusal);
  if (![UNAUTHORIZED, FORBIDDEN].includes(refusal.status) && isOpen()) timer = setTimeout(offerSignIn, PERIOD_MS);
}

function showTab() {
  document.body.classList.toggle("on-keys", isOpen());
  byId("keys-view").hidden = !isOpen();
  byId("keys-tab").ariaCurrent = isOpen() ? "page" : null;
  byId("lag-tab").ariaCurrent = isOpen() ? null : "page";
  if (account) refresh();
  else if (isOpen()) offerSignIn();
}

byId("sign-in").addEventListener("submit", signIn);
byId("sign-out").addEventListener("click", () => signOut(null));
byId("ask").addEventListener("submit", askWhy);
addEventListener("hashchange", showTab);
document.addEventListener("visibilitychange", refresh);
showTab();
