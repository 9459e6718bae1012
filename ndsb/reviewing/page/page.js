// The jobs: what is asked of the server, and what each button and key does.

import { $, all, alphabetical, images, make, number, tell } from "./elements.js";
import { Grid } from "./grid.js";
import { setUpNaming } from "./naming.js";
import { heading, nothingToShow } from "./wording.js";

const SOURCES = { piles: "pile", more: "similar", check: "checked", mend: "mended", labelled: "picked", spot: "spot_check" };
const GONE = "The server does not answer. All that was confirmed is saved. Start “ndsb review” again, and open its new address.";
// A trained model is mostly right, so its doubts matter. Young suggestions are mostly in doubt.
const STARTS = { model: { by: "model", order: "doubtful" }, labels: { by: "labels", order: "sure" } };
const MOST_EXAMPLES = 200, MOST_REMEMBERED = 30;

const kept = JSON.parse(sessionStorage.review ?? "{}"); // what a reload keeps
let wish = kept.wish, state, screen, isBusy = false, classesDrawn;
let strays = []; // taken out of this screen
let parts = []; // of a split pile, still to come
let past = []; // how the page looked before each step, for undoing it
const grid = Object.assign(new Grid(drawButtons), kept.view);

const ids = (some) => some.map((image) => image.id);
const asShown = (some) => Object.fromEntries(some.map((image) => [image.id, image.label]));
const targets = () => (grid.selected.size ? grid.chosen : grid.images);
const showsLabels = () => ["mend", "labelled"].includes(wish.job);

// Talking to the server

async function ask(route, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(route, options).catch(() => null);
  if (!response || response.status === 403) throw new Error(GONE);
  const answer = await response.json().catch(() => ({ error: "Something went wrong. The terminal says what." }));
  if (!response.ok) throw Object.assign(new Error(answer.error), { isOutdated: answer.outdated });
  return answer;
}

function takeState(latest) {
  if (state && latest.notice.number !== state.notice.number) tell(latest.notice.text, true);
  state = latest;
  drawState();
}

// One step at a time: a key that is pressed meanwhile must not decide on images that nobody has seen.
const step = (work) => async (...values) => {
  if (isBusy) return;
  document.body.ariaBusy = isBusy = true;
  try {
    await work(...values);
  } catch (error) {
    error.message === GONE ? showTrouble(GONE) : tell(error.message, true);
    $("#saved").textContent = "";
    if (error.isOutdated) await load();
  } finally {
    document.body.ariaBusy = isBusy = false;
  }
};

async function act(action) {
  const before = snapshot(), answer = await ask("act", action);
  takeState(answer.state);
  if (!["undo", "rule_out"].includes(action.do)) remember({ ...before, decision: state.undo.number });
  if (answer.message) Object.assign($("#saved"), { textContent: `✓ ${answer.message}`, title: `${answer.message}. Saved in ${state.table}.` });
  tell(answer.warning, true);
  return answer;
}

async function load(changes = {}, extras = {}) {
  const wanted = { ...wish, ...changes }, answer = await ask("screen", { ...wanted, ...extras });
  wish = wanted;
  takeState(answer.state);
  parts = [];
  present(answer.screen);
}

function present(next) {
  screen = next;
  strays = [];
  show(next.images);
}

function show(some, options = {}) {
  $("#grid").hidden = !some.length;
  grid.show(some, { ...options, alone: wish.job === "spot" });
  drawState();
  keep({ wish });
  if (!$("dialog[open]") && document.activeElement !== $("#name")) $("#grid").focus();
}

// Go on with what is `left` of this screen, or else with the next.
async function goOn(left, skipped = []) {
  if (left.length) return show(left, { cursor: grid.cursor });
  // The model's own predictions do not learn from strays, so those would come straight back.
  const skip = ids(wish.job === "check" && wish.by === "model" ? [...skipped, ...strays] : skipped);
  if (!parts.length) return load({}, { skip });
  if (skip.length) await ask("screen", { job: "piles", skip });
  present(parts[0]);
  parts = parts.slice(1);
}

// What a person can do

const snapshot = () => ({
  wish, screen, strays, parts, shown: grid.images, selected: grid.chosen, cursor: grid.cursor, after: state.undo?.number,
});
const remember = (look) => (past = [...past.slice(-MOST_REMEMBERED), look]);
const keep = (changes) => (sessionStorage.review = JSON.stringify(Object.assign(kept, changes)));

// Those that are `rejected` leave the screen as strays.
async function label(some, name, source, rejected = []) {
  const left = grid.images.filter((image) => !some.includes(image) && !rejected.includes(image));
  const out = [...strays, ...rejected], proposed = wish.job === "piles" ? name : screen.name ?? name;
  await act({ do: "label", images: asShown(some), name, source, strays: left.length ? [] : ids(out), proposed });
  strays = out;
  if (wish.job === "more" && (wish.name ?? name) === name) {
    wish = { ...wish, name, like: wish.like.length ? [...wish.like, ...ids(some)].slice(0, MOST_EXAMPLES) : [] };
  }
  await goOn(left);
}

const name = step(async (typed) => {
  const isPicked = grid.selected.size && !showsLabels();
  if (grid.images.length) await label(targets(), typed, isPicked ? "picked" : SOURCES[wish.job]);
});

const accept = step(async () => {
  if (grid.scrollToUnseen()) return tell("There are more images on this screen. Look them over, then accept.");
  if (wish.job !== "mend") return label(grid.others, screen.name, SOURCES[wish.job], grid.chosen);
  await act({ do: "keep", images: asShown(grid.others) });
  await goOn(grid.chosen);
});

async function pass() {
  if (strays.length && screen.name) await act({ do: "rule_out", strays: ids(strays), proposed: screen.name });
  await goOn([], screen.name ? grid.images : [...grid.images, ...strays]);
}

const takeOut = step(async () => {
  if (showsLabels()) return label(grid.chosen, null, "mended");
  remember(snapshot());
  strays = [...strays, ...grid.chosen];
  show(grid.others, { cursor: grid.cursor });
  if (!grid.images.length) await (wish.job === "piles" ? goOn([], strays) : pass());
});

const skip = step(async () => {
  remember(snapshot());
  await pass();
});

const split = step(async () => {
  const { screen: first } = await ask("screen", { job: "split", like: ids(grid.images) });
  remember(snapshot());
  parts = [...first.parts, ...parts];
  first.images.length ? present(first) : await goOn([]);
  if (first.parts.length) tell(`Split in two. The other ${images(first.parts[0].images.length)} come next.`);
});

const findMore = step(async () => {
  const some = targets(), before = snapshot();
  const isOneClass = showsLabels() && some.every((image) => image.label === some[0].label);
  await load({ job: "more", like: ids(some), name: isOneClass ? some[0].label : null }, { again: true });
  remember(before);
});

const undo = step(async () => {
  let look = past.at(-1);
  if (!look || look.decision || (state.undo && state.undo.number !== look.after)) {
    const { undone } = await act({ do: "undo" });
    if (undone !== look?.decision) return load();
  }
  past.pop();
  ({ wish, screen, strays, parts } = look);
  show(look.shown, look);
});

const open = step((job, name = null) => load({ job, name, like: [] }, { again: ["more", "labelled"].includes(job) }));

function openClass(name) {
  const job = ["check", "more"].includes(wish.job) ? wish.job : "labelled";
  return open(job, name);
}

function askForName(old) {
  const box = $("#answer"), counts = new Map(state.classes);
  box.value = old ?? "";
  $("#question").textContent = old ? `Rename or merge ${old}` : "Add a class";
  $("#names").replaceChildren(...(old ? [...counts.keys()] : []).map((value) => make("option", { value })));
  $("#remove").hidden = !old || counts.get(old) > 0;
  box.oninput = () => {
    const other = [...counts.keys()].find((own) => own !== old && own.toLowerCase() === box.value.trim().toLowerCase());
    $("#confirm").textContent = !old ? "Add" : other ? "Merge" : "Rename";
    $("#confirm").disabled = !box.value.trim() || box.value === old || (!old && other);
    $("#ask p").textContent = !old ? "You can also just type a new name for any images."
      : other ? `Its ${images(counts.get(old))} will join ${other}.` : "Give it the name of another class to merge the two.";
  };
  box.oninput();
  const change = (action) => step(async () => {
    $("#ask").close();
    await act(action());
    const renamed = state.classes.find(([own]) => own.toLowerCase() === box.value.trim().toLowerCase());
    if (old) await load(renamed ? { name: renamed[0] } : { job: "piles", name: null }, { again: true });
    $("#grid").focus();
  });
  $("#confirm").onclick = change(() => (old ? { do: "rename", name: old, new_name: box.value } : { do: "add", name: box.value }));
  $("#remove").onclick = change(() => ({ do: "remove", name: old }));
  $("#ask").showModal();
  box.select();
}

function changeView(changes) {
  keep({ view: { zoom: grid.zoom, toScale: grid.toScale, ...changes } });
  Object.assign(grid, changes).layOut();
  drawButtons();
}

// The classes that are suggested for the images that would be named, the most often first.
function likely() {
  const votes = new Map(grid.selected.size && screen.name && !showsLabels() ? [[screen.name, 1000]] : []);
  for (const { guess, label } of wish.job === "spot" ? [] : targets()) {
    const offered = screen.kind === "conflict" ? label : guess !== label && guess;
    if (offered) votes.set(offered, (votes.get(offered) ?? 0) + 1);
  }
  return [...votes].sort((a, b) => b[1] - a[1]).map(([name]) => name);
}

// Drawing

function showTrouble(text) {
  Object.assign($("#trouble"), { textContent: text, hidden: !text });
}

function drawState() {
  const seen = state.ready + state.unreadable, { folders } = state;
  document.title = `${state.input} · ndsb review`;
  $("#input").textContent = state.input;
  $("#labelled").textContent = number(state.labelled);
  $("#of").textContent = `of ${number(state.images)} labelled`;
  Object.assign($("#bar"), { max: state.images, value: state.labelled });
  $("#reading").textContent = seen < state.images ? `Still reading: ${Math.floor((100 * seen) / state.images)}% ready`
    : state.unreadable ? `${images(state.unreadable)} cannot be read` : "";
  showTrouble(state.trouble);
  $("#folders").hidden = folders.count < 2 || !folders.images || !(wish?.job === "mend" ? kept.folders !== "no" : !state.labelled && !kept.folders);
  $("#folders span").textContent = `The images lie in ${number(folders.count)} folders, such as ${folders.names.join(", ")}. Are those classes?`;
  if (!screen) return;
  drawClasses();
  drawButtons();
}

function drawClasses() {
  const isChecking = wish.job === "check", counts = new Map(state.classes);
  const waiting = new Map(isChecking ? state.waiting[wish.by] : []);
  const names = [...new Set([...counts.keys(), ...waiting.keys()])].sort(alphabetical);
  const drawn = JSON.stringify([state.classes, [...waiting], wish.job, wish.name]);
  if (drawn === classesDrawn) return;
  classesDrawn = drawn;
  const row = (name, text, ...figures) => {
    const button = make("button", { title: text, ariaCurrent: name === wish.name, onclick: () => openClass(name) });
    button.append(make("span", {}, ...text.split(/(?<=_)/).flatMap((word) => [word, make("wbr")])), ...figures);
    return make("li", {}, button);
  };
  const focused = all("#classes button").indexOf(document.activeElement);
  $("#counted").textContent = isChecking ? "labelled, to check" : "labelled";
  $("#classes").replaceChildren(...(isChecking && names.length ? [row(null, "All in turn")] : []), ...names.map((name) => {
    const toCheck = isChecking ? [make("i", {}, waiting.has(name) ? `+${number(waiting.get(name))}` : "")] : [];
    return row(name, name, make("b", {}, number(counts.get(name) ?? 0)), ...toCheck);
  }));
  all("#classes button")[focused]?.focus();
}

function drawButtons() {
  if (!screen) return;
  const { job } = wish, count = grid.images.length, picked = grid.selected.size, rest = count - picked;
  const offer = (id, isOffered) => ($(id).hidden = !isOffered);
  document.body.dataset.job = job;
  for (const button of all("nav button")) button.ariaCurrent = button.dataset.job === job;
  for (const key of ["by", "order"]) {
    offer(`#${key}`, job === "check");
    for (const button of all(`#${key} button`)) button.ariaPressed = button.value === wish[key];
  }
  const [title, aside, hint] = count ? heading(wish, screen, state, count) : [[], "", ""];
  $("#title").replaceChildren(...title, make("small", {}, aside));
  const flags = ["novel", "doubtful"].filter((flag) => grid.images.some((image) => image.flag === flag));
  $("#hint").replaceChildren(hint, ...flags.flatMap((flag) => [make("i", { className: `dot ${flag}` }), flag]));
  offer("#rename", job === "labelled");
  offer("#view", count && job !== "spot");
  $("#relative").ariaPressed = grid.toScale;
  $("#smaller").disabled = grid.zoom <= 0;
  $("#larger").disabled = grid.zoom >= 6;
  Object.assign($("#undo"), { disabled: !state.undo && !past.length, title: "Ctrl Z" });

  offer("footer", count);
  offer("#empty", !count);
  if (!count) [$("#empty h2").textContent, $("#empty p").textContent] = nothingToShow(wish, screen, state);
  offer("#again", screen.skipped);
  $("#again").textContent = `Show the ${images(screen.skipped ?? 0)} that you passed over`;

  $("#name").placeholder = picked ? `Name the ${picked} selected…` : count > 1 ? `Name all ${count}…` : "Name it…";
  const chips = picked || job === "mend" || !screen.name ? likely().slice(0, 3) : [];
  $("#chips").replaceChildren(...chips.map((own) => make("button", { title: `Label as ${own}`, onclick: () => name(own) }, own)));
  offer("#unsure", job === "spot");
  offer("#out", picked);
  $("#out span").textContent = showsLabels() ? "Remove label" : "Take out";
  offer("#like", job !== "spot");
  offer("#split", job === "piles" && count > 1 && !picked);
  offer("#skip", job !== "spot" && !picked);
  $("#skip span").textContent = job === "labelled" ? "Next" : "Skip";
  offer("#accept", rest && (job === "mend" || (screen.name && job !== "labelled")));
  const which = picked ? `the other ${rest}` : rest;
  $("#accept span").textContent = job === "mend" ? `Keep ${which} as labelled` : `Accept ${which}${picked ? "" : ` as ${screen.name}`}`;
}

// Wiring

const clicks = {
  accept, skip, split, undo, out: takeOut, like: findMore,
  unsure: () => name("unclassified"),
  add: () => askForName(null),
  rename: () => askForName(wish.name),
  again: step(() => load({}, { again: true })),
  relative: () => changeView({ toScale: !grid.toScale }),
  smaller: () => changeView({ zoom: grid.zoom - 1 }),
  larger: () => changeView({ zoom: grid.zoom + 1 }),
  help: () => $("#keys").showModal(),
  theme() {
    const root = document.documentElement.dataset;
    const isDark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    keep({ theme: (root.theme = isDark ? "light" : "dark") });
  },
  "take-folders": step(async () => {
    await act({ do: "take_folders" });
    await load({ job: "mend", name: null });
  }),
  "leave-folders"() {
    keep({ folders: wish.job === "mend" ? "no" : "not now" });
    drawState();
  },
};
for (const [id, action] of Object.entries(clicks)) $(`#${id}`).onclick = () => action();
for (const button of all("nav button")) {
  const { job } = button.dataset;
  // From a class's own images, the other jobs are about that class.
  button.onclick = () => open(job, wish.job === "labelled" && ["more", "check"].includes(job) ? wish.name : null);
}
for (const button of all("#order button")) button.onclick = step(() => load({ order: button.value }));
for (const button of all("#by button")) button.onclick = step(() => load({ ...STARTS[button.value], name: null }));
for (const button of all(".close")) button.onclick = () => button.closest("dialog").close();
for (const dialog of all("dialog")) dialog.onclose = () => $("#grid").focus();
setUpNaming({ classes: () => [...state.model_classes.map((own) => [own, 0]), ...state.classes], likely, onName: name });

// Presses the first of these buttons that is on offer.
function press(selector) {
  all(selector).find((button) => !button.disabled && button.checkVisibility())?.click();
}

function onKey(event) {
  const { key, target } = event, dialog = $("dialog[open]");
  if (target === $("#answer") && key === "Enter") return press("#confirm");
  if (!screen || event.defaultPrevented || target.matches("input") || (dialog && dialog.id !== "closer")) return "theirs";
  if (target.matches("button") && [" ", "Enter"].includes(key)) return "theirs";
  if ((event.ctrlKey || event.metaKey) && !event.altKey) {
    if (key === "z" && !dialog) return press("#undo");
    return key === "a" && !grid.alone ? grid.select(grid.others) : "theirs";
  }
  if (grid.move(key, event.shiftKey)) return document.body.classList.add("by-keys");
  if (key === " ") return document.body.classList.add("by-keys"), grid.toggle();
  if (key === ".") return dialog ? dialog.close() : grid.lookCloser();
  if (dialog) return "theirs";
  if (/^\p{L}$/u.test(key)) return $("#name").focus(), "theirs";
  if (event.repeat && key !== "Tab") return;
  if (key === "Escape") return grid.select([]);
  if (key === "Enter") return $("#accept").hidden ? $("#name").focus() : accept();
  if (["Delete", "Backspace"].includes(key)) return press("#out, #unsure");
  return key.length === 1 ? press(`[data-key="${CSS.escape(key)}"]`) : "theirs";
}
addEventListener("keydown", (event) => onKey(event) === "theirs" || event.preventDefault());
addEventListener("pointerdown", () => document.body.classList.remove("by-keys"));
// A double click's second half would decide on the next screen, unseen.
$("footer").addEventListener("click", (event) => event.detail > 1 && event.target.closest("button") && event.stopPropagation(), true);
// After a click, Enter and Space belong to the images again, not to that button.
addEventListener("click", (event) => event.detail && event.target.closest("button") && !$("dialog[open]") && $("#grid").focus(), true);

async function keepUp() {
  try {
    const before = state, latest = isBusy || document.hidden ? null : (await ask("state")).state;
    if (latest && !isBusy && state === before) {
      takeState(latest);
      if (!grid.images.length && (latest.ready !== before?.ready || !screen)) await step(load)();
    }
  } catch (error) {
    showTrouble(error.message);
  }
  setTimeout(keepUp, grid.images.length ? 2000 : 500);
}

if (kept.theme) document.documentElement.dataset.theme = kept.theme;
await step(async () => {
  takeState((await ask("state")).state);
  wish ??= { job: state.model ? "check" : "piles", name: null, like: [], ...STARTS[state.model ? "model" : "labels"] };
  await load();
})();
keepUp();
