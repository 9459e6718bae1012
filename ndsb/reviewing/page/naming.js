// The box in which a class is typed, with its list of matches.

import { $, alphabetical, make, number } from "./elements.js";

// Such a match comes after the new class, or typing "male" and Enter would give "female".
const INSIDE_A_WORD = 3;

function fitOf(name, wanted) {
  if (name.startsWith(wanted)) return name === wanted ? 0 : 1;
  return name.split(wanted).slice(0, -1).some((before) => /\P{L}$/u.test(before)) ? 2 : INSIDE_A_WORD;
}

// `classes()` gives pairs of name and count, and `likely()` the names that go first.
export function setUpNaming({ classes, likely, onName }) {
  const box = $("#name"), list = $("#options");
  let names = [], chosen = -1;

  function offer() {
    const typed = box.value.trim(), wanted = typed.toLowerCase(), counts = new Map(classes()), first = likely();
    const fit = (name) => fitOf(name.toLowerCase(), wanted);
    const rank = (name) => (first.includes(name) ? first.indexOf(name) : first.length);
    names = [...counts.keys()].filter((name) => name.toLowerCase().includes(wanted));
    names.sort((a, b) => fit(a) - fit(b) || rank(a) - rank(b) || alphabetical(a, b));
    if (typed && names.every(fit)) names.splice(names.filter((name) => fit(name) < INSIDE_A_WORD).length, 0, typed);
    list.replaceChildren(...names.map((name, place) => {
      const count = make("small", {}, counts.has(name) ? number(counts.get(name)) : "new class");
      return make("li", { id: `option${place}`, role: "option", onclick: () => give(name) }, make("span", {}, name), count);
    }));
    list.hidden = !(box.ariaExpanded = names.length > 0);
    choose(typed ? 0 : -1);
  }

  function choose(place) {
    chosen = place;
    [...list.children].forEach((option, own) => (option.ariaSelected = own === place));
    list.children[place]?.scrollIntoView({ block: "nearest" });
    box.setAttribute("aria-activedescendant", `option${place}`);
  }

  function give(name) {
    leave();
    onName(name);
  }

  function leave() {
    box.value = "";
    $("#grid").focus();
  }

  box.onfocus = box.oninput = offer;
  box.onblur = () => (list.hidden = !(box.ariaExpanded = false));
  list.onmousedown = (event) => event.preventDefault(); // or the box would lose the focus before the click
  box.onkeydown = (event) => {
    if (event.isComposing) return;
    if (event.key === "ArrowDown") choose((chosen + 1) % names.length);
    else if (event.key === "ArrowUp") choose((Math.max(chosen, 0) || names.length) - 1);
    else if (event.key === "Escape") leave();
    else if (event.key === "Enter" && names[chosen]) give(names[chosen]);
    else return;
    event.preventDefault();
  };
}
