// Build elements. Strings always become text nodes, so a user's label can never become markup.
"use strict";

/** el("a.quiet", {href, onclick}, "text", child): a tag with classes, then properties, then children. */
function el(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  if (rest[0]?.constructor === Object) {
    const { style = {}, data = {}, ...properties } = rest.shift();
    for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
    Object.assign(element.dataset, data);
    Object.assign(element, properties);
  }
  for (const child of rest.flat(2)) if (child || child === 0) element.append(child);
  return element;
}

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** What may be wider than the page. The keyboard can reach it, to scroll it. */
function scroller(label, content) {
  return el("div.scroller", { role: "group", ariaLabel: label, tabIndex: 0 }, content);
}

/** Long lists come as {keys, rows}, without each row repeating the keys. */
function unpackedRows({ keys, rows }) {
  return rows.map((cells) => Object.fromEntries(keys.map((key, index) => [key, cells[index]])));
}

/** Opens the run's live page on one of its jobs. */
function jobLink(runLink, job, attempt) {
  return `${runLink}?${new URLSearchParams(Number(attempt) ? { attempt, job } : { job })}`;
}

function pageData(id = "data") {
  return JSON.parse(document.getElementById(id).textContent);
}

/** Our own sentences mark commands with backticks. */
function withCode(sentence) {
  return sentence.split("`").map((part, position) => (position % 2 ? el("code", part) : part));
}

const BADGE_TONES = { succeeded: "good", completed: "good", failed: "bad", lost: "bad", aborted: "warning" };

function statusBadge(status) {
  return el(`span.badge.${BADGE_TONES[status] ?? "plain"}`, status);
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (groups.has(key)) groups.get(key).push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

/** The least and the greatest. Math.max(...values) overflows the stack on a large run. */
function extent(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) [low, high] = [Math.min(low, value), Math.max(high, value)];
  return [low, high];
}
