// Every text here may come from a hostile guest, so it enters the page only through make().
const REFRESH_MS = 2000;
const MAX_PATCH_LINES = 5000;
// An agent can make the held calls move, so that a click meant for one would land on another.
const SETTLE_MS = 1000;

function takeToken() {
  if (location.hash) sessionStorage.token = location.hash.slice(1);
  history.replaceState(null, "", "/");
}
takeToken();
addEventListener("hashchange", takeToken);

let chosen = null;
const shown = new Map();
const byId = (id) => document.getElementById(id);

function visible(text) {
  const spell = (c) => ("\n\t ".includes(c) ? c : `\\u{${c.codePointAt(0).toString(16)}}`);
  return String(text).replace(/[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}]/gu, spell);
}

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat())
    if (child != null) element.append(child instanceof Node ? child : visible(child));
  return element;
}

const faint = (text) => make("p", { className: "faint" }, text);
const word = (text) => make("span", { className: text }, text);

function table(headings, rows, whenEmpty) {
  if (rows.length === 0) return faint(whenEmpty);
  const row = (tag, cells) => make("tr", {}, ...cells.map((cell) => make(tag, {}, cell)));
  return make("table", {}, row("th", headings), ...rows.map((cells) => row("td", cells)));
}

/** Draws only on a change, so that selections and focus last. */
function show(id, data, draw) {
  const key = JSON.stringify(data);
  if (shown.get(id) !== key) byId(id).replaceChildren(make("div", {}, draw(data)));
  shown.set(id, key);
}

async function ask(path, method = "GET") {
  const headers = { Authorization: `Bearer ${sessionStorage.token}` };
  const response = await fetch(`/api/${path}`, { method, headers }).catch(() => {
    throw new Error("The console has stopped. Run `kosa8 console` again.");
  });
  const text = await response.text();
  if (!response.ok) throw new Error(text);
  return text;
}

/** JavaScript rounds large integers, and a person must see the very number that they approve. */
function keepDigits(_, value, context) {
  if (!Number.isInteger(value) || Number.isSafeInteger(value)) return value;
  return JSON.rawJSON?.(context.source) ?? "(too large for this browser; see `kosa8 mcp approve`)";
}

const askJson = async (path, method) => JSON.parse(await ask(path, method), keepDigits);

function drawTree({ sandboxes }) {
  // A parent is older than its clones. A newer sandbox of that name is another one.
  const parentOf = (box) =>
    sandboxes.find(({ name, created }) => name === box.parent && created < box.created);
  function branch(parent) {
    const item = (box) => {
      const properties = { ariaPressed: box.name === chosen, onclick: () => choose(box.name) };
      const label = [make("span", {}, box.name), word(box.state)];
      return make("li", {}, make("button", properties, label), branch(box));
    };
    const children = sandboxes.filter((box) => parentOf(box) === parent);
    return children.length > 0 ? make("ul", {}, children.map(item)) : null;
  }
  return branch(undefined) ?? faint("None yet. Try `kosa8 run`.");
}

function drawFacts(box) {
  const facts = [box.kit ?? box.image, `${box.cpus} CPUs`, `${box.memory / 2 ** 20} MiB`];
  facts.push(`${box.checkpoints} checkpoints`, box.workspace ?? box.live, box.classification);
  const labels = Object.entries(box.labels ?? {})
    .filter(([key]) => !key.startsWith("kosa8."))
    .map((pair) => pair.join("="));
  return faint([...facts, ...labels].filter(Boolean).join(" · "));
}

function drawDenials(denied) {
  const rows = denied.map((each) => [
    [each.method && `${each.method} `, each.name || each.address]
      .concat(each.port ? `:${each.port}` : "", each.path)
      .join(""),
    each.count,
    each.reason.replaceAll("_", " "),
    each.rule && make("code", {}, `kosa8 sandbox egress ${chosen} --allow '${each.rule}'`),
  ]);
  return table(["Destination", "Count", "Reason", "To allow"], rows, "Nothing.");
}

function drawPatch(patch) {
  const lines = patch.split("\n");
  const kinds = { "+": "added", "-": "removed", "@": "faint" };
  const spans = lines
    .slice(0, MAX_PATCH_LINES)
    .map((line) => make("div", { className: kinds[line[0]] ?? "" }, line));
  const more = lines.length > MAX_PATCH_LINES ? faint("`kosa8 diff` shows the rest.") : null;
  return make("pre", {}, spans, more);
}

function drawDiff({ changes, branches }) {
  const files = changes.map((change) => {
    const title = [`${change.status} `, make("code", {}, change.path)];
    if (change.reason) title.push(make("span", { className: "denied" }, ` ${change.reason}`));
    const content = change.patch ? drawPatch(change.patch) : faint("No text to show.");
    return make("details", { open: changes.length <= 20 }, make("summary", {}, title), content);
  });
  const commits = branches.map((branch) => [
    make("p", {}, `Commits on ${branch.source} ${branch.reason ?? ""}`),
    make("pre", {}, branch.commits.join("\n")),
  ]);
  return files.length + commits.length > 0 ? [...files, ...commits.flat()] : faint("None.");
}

function drawHeld(calls) {
  function button(label, verb, id) {
    const made = make("button", { disabled: true, onclick: () => answer(verb, id) }, label);
    setTimeout(() => (made.disabled = false), SETTLE_MS);
    return made;
  }
  const cards = calls.map((call) =>
    make(
      "article",
      {},
      `${call.agent} asks to call ${call.tool} of ${call.server}, which rule ${call.rule} holds.`,
      make("pre", {}, JSON.stringify(call.arguments, null, 2)),
      call.approved ? "Approved, for one use. " : button("Approve once", "approve", call.id),
      button(call.approved ? "Take back" : "Deny", "deny", call.id),
    ),
  );
  return cards.length > 0 ? cards : faint("None is waiting.");
}

function summarize(detail) {
  const pairs = Object.entries(detail ?? {}).map(([key, it]) => `${key}=${JSON.stringify(it)}`);
  return pairs.join(" ").replace(/"salted-sha256:[0-9a-f:]+"/g, "…");
}

function drawLog(entries) {
  const rows = entries.map((entry) => [
    new Date(entry.time).toLocaleTimeString([], { hour12: false }),
    `${entry.actor_kind}:${entry.actor}`,
    entry.action,
    entry.target,
    word(entry.status),
    make("code", { className: "faint" }, summarize(entry.detail)),
  ]);
  return table(["Time", "Actor", "Action", "Target", "Status", "Detail"], rows, "Nothing yet.");
}

async function refreshSandboxes() {
  const { sandboxes } = await askJson("sandboxes");
  chosen ??= sandboxes[0]?.name;
  const box = sandboxes.find(({ name }) => name === chosen);
  show("sandboxes", { sandboxes, chosen }, drawTree);
  byId("chosen").hidden = !box;
  if (!box) return;
  byId("show-diff").disabled = !box.workspace;
  show("name", box.name, (name) => name);
  show("facts", box, drawFacts);
  const { denied } = await askJson(`egress/${box.name}`);
  if (box.name === chosen) show("denials", denied ?? [], drawDenials);
}

// A remote token may not see held calls, and each refusal is logged.
let heldIsClosed = false;

async function refreshHeld() {
  if (heldIsClosed) return;
  try {
    show("held", (await askJson("held")).calls, drawHeld);
  } catch (error) {
    heldIsClosed = error.message.includes("access.denied");
    throw error;
  }
}

async function refreshLog() {
  const lines = (await ask("log")).split("\n").filter(Boolean);
  show("log", lines.map((line) => JSON.parse(line)).reverse(), drawLog);
}

async function refresh() {
  const outcomes = await Promise.allSettled([refreshSandboxes(), refreshHeld(), refreshLog()]);
  byId("problem").textContent = visible(outcomes.find((each) => each.reason)?.reason.message ?? "");
}

function choose(name) {
  chosen = name;
  show("diff", null, () => null);
  show("denials", null, () => null);
  refresh();
}

async function answer(verb, id) {
  const problem = await ask(`${verb}/${id}`, "POST").then(
    () => "",
    (error) => error.message,
  );
  byId("answer").textContent = visible(problem);
  refresh();
}

byId("show-diff").onclick = async () => {
  const name = chosen;
  show("diff", "Reading…", faint);
  const result = await askJson(`diff/${name}`, "POST").catch((error) => error.message);
  if (name === chosen) show("diff", result, typeof result === "string" ? faint : drawDiff);
};

for (;;) {
  if (!document.hidden) await refresh();
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
}
