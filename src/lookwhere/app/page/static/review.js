// The page of `lookwhere review`: its keys, its buttons and its counts.

import { showError } from "./api.js";
import { $, make, percent } from "./dom.js";
import { keysOf, picksByKey, preload, showItem } from "./review-item.js";
import { ReviewQueue } from "./review-queue.js";

const PRELOADED = 4;

const queue = new ReviewQueue(render, showError);
let shown = null;

function render(notices) {
  const { state, current } = queue;
  if (!state) return;
  if (notices) showReply(state, notices);
  if (current && current !== shown) {
    // The next Enter accepts, and does not press again whatever was pressed last.
    if ($("item").contains(document.activeElement)) document.activeElement.blur();
    showItem(current, decide);
  }
  shown = current;
  queue.upcoming.slice(0, PRELOADED).forEach(preload);

  const left = Math.max(0, state.left - queue.unsaved);
  $("item").hidden = !current;
  $("done").hidden = Boolean(current) || left > queue.skipped.length;
  $("done-title").textContent = left ? "Only skipped answers are left." : "Every answer is checked.";
  $("unskip").hidden = !left;
  $("undo").ariaDisabled = !state.can_undo && !queue.unsaved;
  $("back").ariaDisabled = !queue.skipped.length;
  $("skip").ariaDisabled = !current;
  setText("saved", queue.unsaved ? "Saving…" : state.waiting ? "Kept, not yet saved" : "Saved");
}

/** Setting the same text again would have a screen reader repeat it. */
function setText(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text;
}

function showReply({ sheet, headings, waiting, checked, corrected, left, doubtful }, notices) {
  $("error").hidden = true;
  setText("sheet", sheet);
  setText("waiting", waiting && `${waiting} Your changes are kept, and will be saved then.`);
  $("waiting").hidden = !waiting;
  $("notice-list").append(...notices.map((notice) => make("li", {}, notice)));
  $("notices").hidden = !$("notice-list").children.length;
  const say = (count, name) => `${count.toLocaleString()} ${name}`;
  const done = `${say(checked, "checked")} (${say(corrected, "corrected")})`;
  $("counts").textContent = `${done} · ${say(left, "left")} (${say(doubtful, "doubtful")})`;
  $("progress").style.setProperty("--share", percent(checked / (checked + left || 1)));

  const values = ["", ...headings];
  if (`${values}` !== `${[...$("heading").options].map(({ value }) => value)}`) {
    $("heading").replaceChildren(...values.map((value) => new Option(value || "All questions", value)));
    $("heading").value = queue.heading;
    $("heading").hidden = headings.length < 2;
  }
}

function decide(answer, click) {
  // A double click's second half, or a key pressed before the photo is there, has seen nothing.
  if (!queue.current || click?.detail > 1 || $("stage").querySelector(".photo[hidden]")) return;
  const { image, answer: said } = queue.current;
  $("last").textContent = `${image}: ${answer === said ? `${said} ✓` : `${said} → ${answer}`}`;
  queue.decide(answer);
}

const accept = (click) => decide(queue.current?.answer, click);

function undo() {
  $("last").textContent = "";
  queue.undo();
}

/** The only option that is this text, or else that starts with it. */
function optionFor(text) {
  const answers = queue.current.options.map(({ answer }) => answer);
  const starting = answers.filter((answer) => answer.toLowerCase().startsWith(text.toLowerCase()));
  return starting.length === 1 ? starting[0] : starting.find(({ length }) => length === text.length);
}

function submit(event) {
  event.preventDefault();
  const text = $("typed").value.trim();
  if (!text) return event.submitter === document.activeElement ? $("typed").focus() : accept();
  const answer = queue.current.kind === "choice" ? optionFor(text) : text;
  if (answer) return decide(answer);
  $("typed").setCustomValidity("Type one of the choices.");
  $("typed").reportValidity();
}

/** What a key does, if anything. */
function actionFor({ key, ctrlKey, metaKey, altKey, shiftKey, target }) {
  const typing = target === $("typed") && $("typed").value !== "";
  if (typing) return key === "Escape" ? () => ($("typed").value = "") : null;
  if (ctrlKey || metaKey) return key.toLowerCase() === "z" && !shiftKey ? undo : null;
  if (altKey || target === $("heading")) return null;
  if (key === "ArrowLeft") return () => queue.back();
  if (key === "ArrowRight") return () => queue.skip();
  if (!queue.current) return null;
  if (key === "Enter" || key === " ") return target.closest("button, a") ? null : accept;
  if (key.length > 1) return null;
  const { kind, options, answer } = queue.current;
  // The field would drop a line break, and so join the words on either side.
  const edit = () => Object.assign($("typed"), { value: answer.replace(/[\r\n]+/g, " ") }).focus();
  if (key === "=" && kind !== "choice") return edit;
  if (picksByKey(queue.current)) {
    const picked = options[keysOf(queue.current).indexOf(key)]?.answer ?? optionFor(key);
    return picked && (() => decide(picked));
  }
  $("typed").focus(); // and the key goes on to type its letter
  return null;
}

document.addEventListener("keydown", (event) => {
  const action = actionFor(event);
  if (!action) return;
  event.preventDefault();
  if (!event.repeat) action(); // a held key must not accept answers unseen
});
// After a click, Enter is for accepting again.
document.addEventListener("click", ({ target, detail }) => detail && target.closest("button, a")?.blur());
window.addEventListener("beforeunload", (event) => queue.unsaved && event.preventDefault());

$("accept").onclick = accept;
$("undo").onclick = undo;
$("skip").onclick = () => queue.skip();
$("back").onclick = () => queue.back();
$("unskip").onclick = () => queue.restart();
$("form").onsubmit = submit;
$("typed").oninput = () => $("typed").setCustomValidity("");
$("heading").onchange = () => queue.restart($("heading").value);
$("heading").onkeydown = (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  $("heading").blur();
};
$("dismiss").onclick = () => {
  $("notice-list").replaceChildren();
  $("notices").hidden = true;
};
