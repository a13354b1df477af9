// An answer: its panel, the shade over the photo, and what lights up under the pointer.

import { $, make, percent, tint } from "./dom.js";

const DEPTH = 0.62; // of the shade over a region of no weight
const SIDE = 800; // of the shade's canvas

let view = null;

export function showResult(result) {
  view = result?.view;
  $("result").hidden = !result;
  light(null);
  if (!result) return;
  $("asked").replaceChildren(...view.question.map(piece));
  $("answer").textContent = view.verdict;
  $("answer").classList.toggle("abstains", result.answer === null);
  $("confidence").textContent = view.confidence;
  $("top").replaceChildren(...result.top.map((one) => bar(one.answer, one.confidence)));
  const listed = view.regions.filter((mark) => mark.listed);
  $("looked").replaceChildren(...listed.map((mark) => bar(mark.label, mark.weight, mark)));
  const none = make("li", { className: "muted" }, view.no_links);
  $("links").replaceChildren(...(view.links.length ? view.links.map(link) : [none]));
}

function piece({ text, keyword, colour }) {
  if (keyword === null) return text;
  const title = colour ? "" : "The model used no link from this keyword.";
  return make("mark", { tabIndex: 0, title, data: { keyword }, variables: { colour } }, text);
}

function bar(label, share, mark) {
  return make(
    "li",
    { data: mark ? { region: mark.number } : {} },
    make("span", {}, label),
    make("span", { className: "bar", variables: { share: percent(share), colour: tint(mark) } }),
    make("span", { className: "number" }, percent(share)),
  );
}

function link({ word, region, number, score, measure, colour }) {
  return make(
    "li",
    { data: { region: number } },
    make("span", {}, make("mark", { variables: { colour } }, word), ` → ${region}`),
    make("span", { className: "muted" }, measure),
    make("span", { className: "number" }, score.toFixed(2)),
  );
}

/** Each pixel is as bright as the heaviest region over it. Without marks, nothing is shaded. */
function shade(marks) {
  const context = Object.assign($("shade"), { width: SIDE, height: SIDE }).getContext("2d");
  if (!marks) return;
  const dimmestFirst = [{ frame: [0, 0, 1, 1], light: 0 }, ...marks].sort((a, b) => a.light - b.light);
  for (const { frame, light } of dimmestFirst) {
    const rectangle = frame.map((share) => Math.round(share * SIDE));
    context.clearRect(...rectangle);
    context.fillStyle = `rgb(12 14 22 / ${DEPTH * (1 - light)})`;
    context.fillRect(...rectangle);
  }
}

/** Light up a keyword's links or one region; anything else restores the model's weights. */
function light(target) {
  const { keyword, region } = target?.closest?.("[data-keyword], [data-region]")?.dataset ?? {};
  const links = view?.links.filter((one) => String(one.keyword) === keyword) ?? [];
  const lit = new Set(region ? [Number(region)] : links.map((one) => one.number));
  for (const element of document.querySelectorAll("[data-region]")) {
    element.classList.toggle("lit", lit.has(Number(element.dataset.region)));
  }
  $("stage").classList.toggle("pointing", links.length > 0);
  const linked = view?.regions.filter((mark) => lit.has(mark.number));
  shade(links.length ? linked.map((mark) => ({ ...mark, light: 1 })) : view?.regions);
}

for (const type of ["pointerover", "focusin"]) {
  document.addEventListener(type, (event) => light(event.target));
}
