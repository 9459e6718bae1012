// The images on the screen: how large they are drawn, and which are selected.

import { $, make } from "./elements.js";

const GAP = 5, PADDING = [40, 18], LEAST_SIDE = 56, MOST_SIDE = 220, THUMBNAIL_SIDE = 256, MOST_ENLARGED = 4;
const wholePicture = (image) => `picture?id=${encodeURIComponent(image.id)}`;

export class Grid {
  images = [];
  selected = new Set();
  cursor = 0;
  zoom = 0;
  toScale = true;
  #element = $("#grid");
  #painting = null;
  #columns = 1;
  #isSeenToEnd = false;

  constructor(onSelect) {
    this.onSelect = onSelect;
    new ResizeObserver(() => this.layOut()).observe(this.#element);
    addEventListener("pointerup", () => (this.#painting = null));
    this.#element.onscroll = () => (this.#isSeenToEnd ||= this.#isAtEnd);
    $("#mark").onclick = () => this.toggle();
  }

  get chosen() { return this.images.filter((image) => this.selected.has(image)); }
  get others() { return this.images.filter((image) => !this.selected.has(image)); }
  get #isAtEnd() { return this.#element.scrollHeight - this.#element.scrollTop - this.#element.clientHeight < PADDING[1]; }

  // `alone` is for the spot check: one large image, which cannot be selected.
  show(images, { selected = [], cursor = 0, alone = false }) {
    this.#isSeenToEnd &&= images.every((image) => this.images.includes(image));
    Object.assign(this, { images, alone, selected: new Set(selected), cursor: Math.min(cursor, images.length - 1) });
    this.#element.replaceChildren(...images.map((image, place) => this.#tile(image, place)));
    if (!cursor) this.#element.scrollTop = 0;
    this.layOut();
    this.#mark();
  }

  // At first the tiles are as large as lets them all be seen at once.
  layOut() {
    const width = this.#element.offsetWidth - PADDING[0], height = this.#element.offsetHeight - PADDING[1];
    const across = (side) => Math.max(1, Math.floor((width + GAP) / (side + GAP)));
    let side = this.alone ? 560 : MOST_SIDE;
    while (side > LEAST_SIDE && Math.ceil(this.images.length / across(side)) * (side + GAP) - GAP > height) side--;
    if (!this.alone) side = Math.min(width, Math.round(side * 1.3 ** this.zoom));
    this.#columns = this.alone ? 1 : across(side);
    if (this.zoom) side = Math.max(side, Math.floor((width + GAP) / this.#columns) - GAP);
    this.#element.style.setProperty("--side", `${this.alone ? Math.min(side, height) : side}px`);
    this.#element.style.setProperty("--columns", this.#columns);

    // A few giants must not shrink all the others to specks.
    const lengths = this.images.map((image) => Math.max(image.width, image.height));
    const usual = lengths.toSorted((a, b) => a - b)[Math.floor(0.85 * lengths.length)];
    const room = (this.alone ? Math.min(side, height) : side) - 4;
    const common = Math.min(room / usual, MOST_ENLARGED * 1.3 ** this.zoom);
    const ruler = [5000, 2000, 1000, 500, 200, 100, 50, 20].find((pixels) => pixels * common < 90) ?? 10;
    Object.assign($("#ruler"), { hidden: !this.images.length || !(this.toScale || this.alone), textContent: `${ruler} px` });
    $("#ruler").style.setProperty("--length", `${ruler * common}px`);
    this.images.forEach((image, place) => {
      const tile = this.#element.children[place], picture = tile.firstChild;
      const filling = room / lengths[place], scale = this.toScale || this.alone ? Math.min(common, filling) : filling;
      tile.classList.toggle("shrunk", this.toScale && filling < 0.9 * common);
      picture.width = Math.max(1, image.width * scale);
      picture.height = Math.max(1, image.height * scale);
      if (Math.min(lengths[place], lengths[place] * scale) > THUMBNAIL_SIDE) picture.src = `${wholePicture(image)}&cropped`;
    });
  }

  // Enlarged, or in a small window, some images lie below the edge. Returns whether any did.
  scrollToUnseen() {
    if (this.#isSeenToEnd || this.#isAtEnd) return false;
    this.#element.scrollTop += 0.9 * this.#element.clientHeight;
    return true;
  }

  select(images) {
    this.selected = new Set(images);
    this.#mark();
  }

  toggle() { this.#paint(this.cursor, this.cursor, !this.selected.has(this.images[this.cursor])); }

  move(key, selecting) {
    const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -this.#columns, ArrowDown: this.#columns };
    const step = { ...steps, Home: -Infinity, End: Infinity }[key];
    if (step === undefined || !this.images.length) return false;
    const from = this.cursor;
    this.cursor = Math.max(0, Math.min(this.images.length - 1, from + step));
    selecting ? this.#paint(from, this.cursor, true) : this.#mark();
    this.#element.children[this.cursor].scrollIntoView({ block: "nearest" });
    return true;
  }

  lookCloser() {
    if (!this.images.length) return;
    $("#closer").showModal();
    $("#closer").focus();
    this.#mark();
  }

  #tile(image, place) {
    const tile = make("div", { id: `tile${place}`, className: "tile", role: "option" });
    tile.append(make("img", { src: image.src, alt: this.alone ? "The drawn image" : image.id }));
    if (image.note) tile.append(make("small", {}, image.note));
    if (image.flag) tile.append(make("i", { className: `dot ${image.flag}`, ariaLabel: image.flag }));
    tile.classList.toggle("alone", this.alone);
    tile.style.background = image.background;
    tile.onpointerdown = (event) => {
      if (event.button) return;
      const from = event.shiftKey ? this.cursor : place;
      this.cursor = place;
      this.#painting = event.shiftKey || !this.selected.has(image);
      this.#paint(from, place, this.#painting);
    };
    tile.onpointerenter = (event) => {
      if (event.buttons && this.#painting !== null) this.#paint((this.cursor = place), place, this.#painting);
    };
    tile.ondblclick = () => this.lookCloser();
    return tile;
  }

  #paint(from, to, isSelected) {
    for (const image of this.alone ? [] : this.images.slice(Math.min(from, to), Math.max(from, to) + 1)) {
      isSelected ? this.selected.add(image) : this.selected.delete(image);
    }
    this.#mark();
  }

  #mark() {
    this.images.forEach((image, place) => {
      this.#element.children[place].ariaSelected = this.selected.has(image);
      this.#element.children[place].classList.toggle("cursor", place === this.cursor && !this.alone);
    });
    this.#element.setAttribute("aria-activedescendant", `tile${this.cursor}`);
    const image = this.images[this.cursor];
    if ($("#closer").open && image) {
      const facts = [`${image.pixels.join(" × ")} pixels`, !this.alone && image.label, image.note, image.flag];
      $("#closer img").src = wholePicture(image);
      $("#closer img").style.background = image.background;
      $("#closer p").textContent = `${facts.filter(Boolean).join(" · ")}\n${this.alone ? "" : image.id}`;
      $("#mark").replaceChildren(this.selected.has(image) ? "Selected " : "Select ", make("kbd", {}, "Space"));
      Object.assign($("#mark"), { hidden: this.alone, className: this.selected.has(image) ? "primary" : "" });
    }
    this.onSelect();
  }
}
