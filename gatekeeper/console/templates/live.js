// Keeps a page up to date in place, says when it cannot, and works the buttons that copy a command.

const EVERY_MS = 2000, TIMEOUT_MS = 8000;
const root = document.documentElement;
let updatedAt = new Date(), timer, isFetching = false;

// What the reader has typed, unfolded or just copied is theirs. A hidden field is the server's.
const isTheReaders = (node) => node.matches("input:not([type=hidden]), textarea, select, .copy");
const isAlike = (one, other) => one.nodeName === other.nodeName && (one.id ?? "") === (other.id ?? "");

// Nodes are changed and not replaced, so that focus, selection and scroll stay where they are.
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (isTheReaders(old) && isTheReaders(fresh) && old.name === fresh.name && old.type === fresh.type) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
}

function morphChildren(old, fresh) {
  const byId = new Map([...old.children].filter((each) => each.id).map((each) => [each.id, each]));
  const staying = new Set([...fresh.children].map((each) => each.id));
  for (const [id, each] of byId) if (!staying.has(id)) each.remove();
  let next = old.firstChild;
  for (const wanted of [...fresh.childNodes]) {
    const match = counterpart(wanted, next, byId);
    if (match === next && match) next = next.nextSibling;
    else if (match?.contains(document.activeElement)) next = moveBehind(next, match);
    else old.insertBefore(match ?? wanted, next);
    if (match) morph(match, wanted);
  }
  while (next) {
    const spare = next;
    next = next.nextSibling;
    spare.remove();
  }
}

function counterpart(wanted, next, byId) {
  if (wanted.id) {
    const match = byId.get(wanted.id);
    byId.delete(wanted.id);
    return match && isAlike(match, wanted) ? match : undefined;
  }
  return next && isAlike(next, wanted) ? next : undefined;
}

// A node that is moved loses the focus, so its elder siblings are moved instead. Returns the first of them.
function moveBehind(first, focused) {
  const elders = [];
  for (let each = first; each !== focused; each = each.nextSibling) elders.push(each);
  focused.after(...elders);
  return first;
}

function sayStale(why) {
  root.classList.add("stale");
  const banner = document.getElementById("stale") ?? Object.assign(document.createElement("p"), { id: "stale", role: "alert" });
  const text = `This page is stale: ${why}. It was last updated at ${updatedAt.toISOString().slice(11, 19)} UTC.`;
  if (banner.textContent !== text) banner.textContent = text;
  if (!banner.isConnected) document.body.prepend(banner);
}

async function update() {
  if (isFetching) return;
  clearTimeout(timer);
  if (document.hidden) return;
  // After a sleep, or a while in a hidden tab, the page is old before any request can fail.
  if (Date.now() - updatedAt > EVERY_MS + TIMEOUT_MS && !root.classList.contains("stale")) sayStale("it is being fetched again");
  isFetching = true;
  try {
    const options = { headers: { "X-Gatekeeper-Live": "1" }, redirect: "manual", signal: AbortSignal.timeout(TIMEOUT_MS) };
    const answer = await fetch(root.dataset.live || location.href, options);
    const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
    if ("live" in fresh.documentElement.dataset) {
      root.dataset.live = fresh.documentElement.dataset.live;
      document.title = fresh.title;
      morph(document.body, fresh.body);
      root.classList.remove("stale");
      updatedAt = new Date();
      showCopyButtons();
    } else {
      const isSignedOut = answer.type === "opaqueredirect" || [401, 403].includes(answer.status);
      sayStale(isSignedOut ? "you are signed out, so load it again" : "the console cannot make it just now");
    }
  } catch {
    sayStale("the console does not answer");
  }
  isFetching = false;
  timer = setTimeout(update, EVERY_MS);
}

function showCopyButtons() {
  for (const button of document.querySelectorAll(".copy[hidden]")) button.hidden = false;
}

async function copy(button) {
  const text = button.previousElementSibling, label = button.firstChild;
  getSelection().selectAllChildren(text);
  // A page that comes over plain HTTP from another host has no clipboard object.
  const isCopied = await (navigator.clipboard?.writeText(text.textContent).then(() => true, () => false) ?? document.execCommand("copy"));
  label.nodeValue = isCopied ? "Copied" : "Selected";
  setTimeout(() => { label.nodeValue = "Copy"; }, 2000);
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest(".copy");
  if (button) copy(button);
});
showCopyButtons();
if ("live" in root.dataset) {
  timer = setTimeout(update, EVERY_MS);
  document.addEventListener("visibilitychange", update);
  addEventListener("pageshow", ({ persisted }) => persisted && update());
}
