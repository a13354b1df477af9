// The page's state, and its calls to the server.

import { Boxes } from "./boxes.js";
import { $, make, percent } from "./dom.js";
import { showResult } from "./result.js";

const PAUSE = 250; // milliseconds without an edit before the question is asked again

let photo = null; // what the upload gave, with its file
let asked = null; // the question and choices last submitted
let unedited = null; // the answer to them before the latest edits
let own = false; // whether the boxes are the user's, and so no longer found for each question
let turn = 0; // a reply to an earlier turn is stale
let timer;

const boxes = new Boxes(() => {
  setOwn(true);
  if (!asked) return;
  begin();
  timer = setTimeout(attempt, PAUSE, ask);
});

function setOwn(value) {
  own = value;
  $("reset").disabled = !value;
}

function begin() {
  clearTimeout(timer);
  $("error").hidden = true;
  document.body.classList.add("busy");
  return ++turn;
}

/** Run `work`, which is given a function that says whether it is still the latest. */
async function attempt(work) {
  const mine = begin();
  try {
    await work(() => mine === turn);
  } catch (error) {
    if (mine === turn) complain(error);
  }
  if (mine === turn) document.body.classList.remove("busy");
}

function complain(error) {
  Object.assign($("error"), { hidden: false, textContent: error.message });
}

async function call(path, options) {
  const reply = await fetch(path, options).catch(() => {
    throw new Error("The server cannot be reached. Is lookwhere serve still running?");
  });
  if (reply.ok) return reply;
  const { detail } = await reply.json().catch(() => ({ detail: "The server failed: see its log." }));
  throw Object.assign(new Error(detail), { status: reply.status });
}

async function upload(file) {
  const body = new FormData();
  body.append("photo", file);
  return { ...(await (await call("api/photos", { method: "POST", body })).json()), file };
}

/** Call the API about the photo, uploading it again if the server has let it go. */
async function post(path, fields) {
  const { id, file } = photo;
  const body = JSON.stringify({ photo: id, ...fields });
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body };
  return call(path, options).catch(async (error) => {
    if (error.status !== 404) throw error;
    await upload(file);
    return call(path, options);
  });
}

function open(file) {
  if (!file) return;
  return attempt(async (current) => {
    if (file.size > (await model).max_upload) {
      throw new Error(`${file.name} is too large. ${$("limit").textContent}`);
    }
    const uploaded = await upload(file);
    if (!current()) return;
    [photo, asked, unedited] = [uploaded, null, null];
    setOwn(false);
    Object.assign($("photo"), { src: `api/photos/${photo.id}`, alt: photo.name });
    $("stage").style.setProperty("--shape", photo.width / photo.height);
    $("welcome").hidden = true;
    $("work").hidden = false;
    boxes.set(photo, []);
    show(null);
    $("question").focus();
  });
}

const request = () => ({ ...asked, regions: own ? boxes.list : null });

async function ask(current) {
  let result = null;
  try {
    result = await (await post("api/ask", request())).json();
  } finally {
    if (current()) show(result);
  }
}

function show(result) {
  if (result && !own) {
    const found = result.view.cells ? [] : result.regions.slice(1);
    boxes.set(photo, found.map(({ name, box }) => ({ name, box })));
  }
  boxes.weigh(result?.view);
  showResult(result);
  const legend = result ? " · The brighter a region, the more weight the model gave it." : "";
  $("caption").textContent = photo.name + legend;
  unedited ??= result;
  $("before").hidden = !result || unedited.answer === result.answer;
  if (!result) return;
  $("before").textContent = `Before your edits: ${unedited.answer}, ${percent(unedited.confidence)}`;
}

async function download(path, fields, name) {
  const href = URL.createObjectURL(await (await post(path, fields)).blob());
  make("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

$("form").onsubmit = (event) => {
  event.preventDefault();
  const choices = $("choices").value.split("\n").filter((line) => line.trim());
  [asked, unedited] = [{ question: $("question").value, choices }, null];
  attempt(ask);
};
$("reset").onclick = () => {
  setOwn(false);
  boxes.set(photo, []);
  $("add").focus();
  if (asked) attempt(ask);
};
$("csv").onclick = () =>
  download("api/regions.csv", { regions: boxes.list }, "regions.csv").catch(complain);
$("explain").onclick = async () => {
  $("explain").classList.add("busy");
  await download("api/explain", request(), "explanation.html").catch(complain);
  $("explain").classList.remove("busy");
};
$("choose").onclick = $("another").onclick = () => $("file").click();
$("file").onchange = () => {
  open($("file").files[0]);
  $("file").value = "";
};
$("sample").onclick = async () => {
  await open(new File([await (await call("sample.jpg")).blob()], "sample.jpg"));
  $("question").value = "What is the spoon made of?";
  if (photo) $("form").requestSubmit();
};
document.onpaste = (event) => open(event.clipboardData.files[0]);
document.ondragover = document.ondragleave = document.ondrop = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.toggle("dropping", event.type === "dragover");
  if (event.type === "drop") open(event.dataTransfer.files[0]);
};

const model = call("api/model").then(async (reply) => {
  const about = await reply.json();
  $("model").textContent = `${about.name} · ${about.backbone}`;
  $("limit").textContent = `A photo can have up to ${about.max_upload / 2 ** 20} MiB.`;
  document.body.classList.toggle("fixed", !about.takes_boxes);
  boxes.editable = about.takes_boxes;
  return about;
});
model.catch(complain);
$("clear").disabled = $("csv").disabled = true;
