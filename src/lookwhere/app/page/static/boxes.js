// The boxes over the photo and their names below it. A box is {name, box: [x, y, width, height]}.

import { $, make, percent, place, tint } from "./dom.js";

const LEAST = 0.02; // a box's shortest side and an arrow key's step, as shares of the photo's
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));

export class Boxes {
  list = [];
  editable = true;
  #sides = [1, 1, 1, 1];
  #edited;

  /** `edited` is called after each change that the user makes. */
  constructor(edited) {
    this.#edited = edited;
    $("stage").addEventListener("pointerdown", (event) => this.#draw(event));
    $("add").onclick = () => this.#add([0.35, 0.35, 0.3, 0.3]);
    $("clear").onclick = () => this.#change([]);
  }

  /** Boxes that are the same as before keep their elements, and so the keyboard's focus. */
  set(photo, list) {
    const same = JSON.stringify(list) === JSON.stringify(this.list);
    this.#sides = [photo.width, photo.height, photo.width, photo.height];
    if (!same) this.#build(list);
  }

  /** Show the weights of an answer about these boxes, or of none. */
  weigh(view) {
    this.list.forEach((box, index) => {
      const mark = view?.regions.find((one) => one.number === index + 1);
      const [outline, chip] = [$("boxes").children[index], $("names").children[index]];
      const weight = mark ? `  ${percent(mark.weight)}` : "";
      outline.firstChild.textContent = (mark?.label ?? box.name) + weight;
      outline.classList.toggle("faint", Boolean(view) && !mark?.listed && !tint(mark));
      outline.style.setProperty("--light", mark?.light ?? 0);
      for (const one of [outline, chip]) one.style.setProperty("--colour", tint(mark) ?? "");
    });
  }

  #build(list) {
    this.list = list;
    $("boxes").replaceChildren(...list.map((box, index) => this.#outline(box, index)));
    $("names").replaceChildren(...list.map((box, index) => this.#chip(box, index)));
    $("clear").disabled = $("csv").disabled = !list.length;
    this.weigh(null);
  }

  #change(list) {
    this.#build(list);
    this.#edited();
  }

  #add(frame) {
    this.#change([...this.list, { name: "object", box: this.#pixels(frame) }]);
    this.#rename(this.list.length - 1);
  }

  #rename(index) {
    const input = $("names").children[index].firstChild;
    input.focus({ preventScroll: true });
    input.select();
  }

  #remove(index) {
    this.#change(this.list.filter((_, other) => other !== index));
    ($("names").children[index]?.lastChild ?? $("add")).focus({ preventScroll: true });
  }

  #frame = (box) => box.box.map((value, side) => value / this.#sides[side]);
  #pixels = (frame) => frame.map((share, side) => Math.round(10 * share * this.#sides[side]) / 10);

  #chip(box, index) {
    const input = make("input", { value: box.name, ariaLabel: `Name of box ${index + 1}` });
    input.onchange = () => {
      input.value = box.name = input.value.trim() || box.name;
      this.weigh(null);
      this.#edited();
    };
    const remove = make("button", { ariaLabel: `Delete box ${index + 1}` }, "×");
    remove.onclick = () => this.#remove(index);
    return make("li", { data: { region: index + 1 } }, input, remove);
  }

  #outline(box, index) {
    const tag = make("button", { className: "tag" });
    tag.setAttribute("aria-describedby", "help");
    const outline = make("div", { className: "box", data: { region: index + 1 } }, tag);
    place(outline, this.#frame(box));
    if (!this.editable) return outline;

    const shift = ([x, y, width, height], [right, down], resize) => {
      const frame = resize
        ? [x, y, clamp(width + right, LEAST, 1 - x), clamp(height + down, LEAST, 1 - y)]
        : [clamp(x + right, 0, 1 - width), clamp(y + down, 0, 1 - height), width, height];
      box.box = this.#pixels(frame);
      place(outline, frame);
      this.#edited();
    };
    tag.onkeydown = (event) => {
      const step = ARROWS[event.key]?.map((sign) => sign * LEAST);
      if (step) shift(this.#frame(box), step, event.shiftKey);
      else if (event.key === "Enter") this.#rename(index);
      else if (event.key === "Delete" || event.key === "Backspace") this.#remove(index);
      else return;
      event.preventDefault();
    };
    tag.onpointerdown = (event) => {
      event.stopPropagation();
      const frame = this.#frame(box);
      drag(tag, event, (from, to) => shift(frame, [to[0] - from[0], to[1] - from[1]], event.shiftKey));
    };
    return outline;
  }

  #draw(event) {
    if (!this.editable || event.button) return;
    let frame = [0, 0, 0, 0];
    const moved = ([x, y], [toX, toY]) => {
      frame = [Math.min(x, toX), Math.min(y, toY), Math.abs(toX - x), Math.abs(toY - y)];
      place($("draft"), frame);
      $("draft").hidden = false;
    };
    drag($("stage"), event, moved, (finished) => {
      $("draft").hidden = true;
      if (finished && Math.min(frame[2], frame[3]) >= LEAST) this.#add(frame);
    });
  }
}

/** Follow a pointer until it lifts. Points are shares of the photo's width and height. */
function drag(element, start, moved, ended = () => {}) {
  const point = ({ clientX, clientY }) => {
    const { left, top, width, height } = $("stage").getBoundingClientRect();
    return [clamp((clientX - left) / width, 0, 1), clamp((clientY - top) / height, 0, 1)];
  };
  const from = point(start);
  element.setPointerCapture(start.pointerId);
  element.onpointermove = (event) => moved(from, point(event));
  element.onpointerup = element.onpointercancel = (event) => {
    element.onpointermove = element.onpointerup = element.onpointercancel = null;
    ended(event.type === "pointerup");
  };
}
