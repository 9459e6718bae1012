// Small helpers. Names and ids only ever enter the page as text.

export const $ = (selector) => document.querySelector(selector);
export const all = (selector) => [...document.querySelectorAll(selector)];
export const number = (count) => count.toLocaleString("en");
export const images = (count) => `${number(count)} image${count === 1 ? "" : "s"}`;
export const alphabetical = new Intl.Collator("en", { numeric: true }).compare;

export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

let timer;
export function tell(text, isBad = false) {
  if (!text) return;
  Object.assign($("#message"), { textContent: text, className: isBad ? "shown bad" : "shown" });
  clearTimeout(timer);
  timer = setTimeout(() => $("#message").classList.remove("shown"), isBad ? 10000 : 600 + 40 * text.length);
}
