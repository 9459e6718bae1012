// What each job says above its images, and in place of them.

import { images, make, number } from "./elements.js";

const STRAYS = "Select any strays, then accept the rest.";

// The title, a note beside it, and a hint.
export function heading(wish, screen, state, count) {
  const name = make("em", {}, screen.name ?? ""), left = number(screen.left);
  if (wish.job === "piles") {
    const title = screen.name ? ["Is this pile ", name, "?"] : ["What is this pile?"];
    const hint = screen.name ? STRAYS : "Take out any strays, then type a name. If it is mixed, split it.";
    return [title, images(count), hint];
  }
  if (wish.job === "more") {
    const hint = screen.name ? STRAYS : "Select those that belong, then type their name.";
    return [screen.name ? ["More like ", name] : ["More like those"], "the closest first", hint];
  }
  if (wish.job === "check") return [["Are these ", name, "?"], `${count} of ${left}`, STRAYS];
  if (wish.job === "labelled") return [[name], `${count} of ${left}, the oddest first`, "To change a label, select the image and type a name."];
  if (wish.job === "spot") {
    return [["What is this?"], `${number(state.spot_checked)} checked`, "Drawn at random, to correct the counts. Type its class."];
  }
  if (screen.kind === "conflict") return [["One picture, several labels"], `${images(screen.left)} in conflicts`, "Give them all the right name."];
  return [["Labelled ", name, ", but are they?"], `${count} of ${left} in doubt`, "Select the wrong ones and name them, then keep the rest."];
}

// A title and an explanation.
export function nothingToShow(wish, screen, state) {
  if (state.ready + state.unreadable < state.images && !state.trouble && (!state.ready || wish.job === "piles")) {
    return ["Looking at your images…", "The first appear in a few seconds. The very first start takes a minute longer."];
  }
  if (wish.job === "spot") return ["Every image is checked", "The counts need no more."];
  if (wish.job === "labelled") return [`No more images of ${wish.name}`, "Use “Find more” or “Check” to add to it."];
  if (wish.job === "mend") {
    if (!state.labelled) return ["There are no labels to mend yet", "Labels that disagree with the others will be shown here."];
    return ["No label looks wrong", "Those that you have kept or changed here are not shown again."];
  }
  if (state.labelled + state.unreadable >= state.images) {
    return ["Every image has a label", `“Mend” looks for slips. Then train a model, with --labels ${state.table}.`];
  }
  if (wish.job === "more" && !wish.name && !wish.like.length) {
    return ["More of what?", "Choose a class on the left. Or, in any other job, select some images and press “More like these”."];
  }
  if (wish.job === "check" && wish.by === "labels" && !state.labelled) {
    return ["No suggestions yet", "Name a few piles first, or check the model's own predictions."];
  }
  if (wish.job === "check" && wish.name) return [`No more suggestions of ${wish.name}`, "Choose another class on the left, or all in turn."];
  return ["Nothing is left here", screen.skipped ? "Except for what you skipped." : "Try another job."];
}
