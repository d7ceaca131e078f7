// A page is drawn from its data and its address alone, and drawn again in place when either changes.
"use strict";

const main = document.querySelector("main");
const contents = document.querySelector("nav");
const SCROLLERS = ".scroller, .pipeline, .legend, .checks ul";
const FOCUSABLE = "a[href], button:enabled, input, select, summary, [tabindex]";

const page = {
  /** `show(data)` fills in the markup that the server wrote. */
  start(show) {
    page.show = show;
    page.adopt(document);
    page.fill();
    addEventListener("popstate", () => address.readAgain() && page.redraw());
    addEventListener("scroll", markSectionBeingRead, { passive: true });
  },

  adopt(source) {
    page.data = JSON.parse(source.getElementById("data").textContent);
    page.markup = ["main", "nav"].map((tag) => source.querySelector(tag).cloneNode(true));
  },

  fill() {
    page.show(page.data);
    main.querySelectorAll("details[id]").forEach(keepInAddress);
    const toolbar = main.querySelector(".toolbar");
    document.documentElement.style.setProperty("--toolbar-height", `${toolbar?.offsetHeight ?? 0}px`);
    markSectionBeingRead();
  },

  redraw() {
    keepingPlace(() => {
      [main, contents].forEach((part, index) => replaceContent(part, ...page.markup[index].cloneNode(true).childNodes));
      page.fill();
    });
  },

  /** What a control does: change the address, and draw what it now says. */
  choose(changes) {
    address.set(changes);
    page.redraw();
  },
};

/** Radio buttons that stand for a parameter. The first of each group is its default. */
function bindSwitches(container) {
  for (const [name, inputs] of groupBy(container.querySelectorAll(".switch input"), (input) => input.name)) {
    const values = inputs.map(({ value }) => value);
    for (const input of inputs) {
      input.checked = input.value === address.oneOf(name, values);
      input.onchange = () => page.choose({ [name]: input === inputs[0] ? null : input.value });
    }
  }
}

/** Opening or closing it is part of the view. Its `fill`, if it has one, is called when it first opens. */
function keepInAddress(details) {
  const isOpenAtFirst = details.open;
  const fill = () => details.open && details.children.length === 1 && details.fill?.();
  details.open = isOpenAtFirst !== address.all("toggled").includes(details.id);
  fill();
  details.ontoggle = () => {
    fill();
    const others = address.all("toggled").filter((id) => id !== details.id);
    const toggled = details.open === isOpenAtFirst ? others : [...others, details.id];
    if (details.isConnected && toggled.length !== address.all("toggled").length)
      address.set({ toggled }, { minor: true });
  };
}

function markSectionBeingRead() {
  const links = [...contents.querySelectorAll("a[href^='#']")];
  const begun = (link) => document.getElementById(link.hash.slice(1)).getBoundingClientRect().top < innerHeight / 3;
  const current = links.findLast(begun) ?? links[0];
  for (const link of links) link.ariaCurrent = link === current ? "location" : null;
}

/** A function that finds the element's counterpart once the page is drawn again, or else the nearest part around it. */
function finderOf(element) {
  if (element.id) return () => document.getElementById(element.id);
  const [findParent, index] = [finderOf(element.parentElement), [...element.parentElement.children].indexOf(element)];
  return () => findParent()?.children[index] ?? findParent();
}

/** The control in use if it is in view, or else the figure or section that is being read. */
function anchorOfReader(focused) {
  const line = innerHeight / 3;
  const { top, bottom } = focused?.getBoundingClientRect() ?? {};
  const isStuck = focused?.closest(".toolbar")?.getBoundingClientRect().top < 1;
  if (bottom > 0 && top < innerHeight && !isStuck) return focused;
  const reachesLine = (element) => element.getBoundingClientRect().bottom > line;
  const section = [...main.querySelectorAll("section[id]")].find(reachesLine);
  return [...(section?.querySelectorAll("figure[id]") ?? [])].find(reachesLine) ?? section;
}

/** A function that scrolls the anchor's counterpart to where the anchor is now. */
function holderOf(anchor) {
  if (!anchor || scrollY === 0) return () => {};
  const [find, before] = [finderOf(anchor), anchor.getBoundingClientRect()];
  return () => {
    const after = find()?.getBoundingClientRect();
    if (!after) return;
    const wouldLeaveView = before.top < 0 && before.top + after.height < innerHeight / 3;
    scrollBy(0, wouldLeaveView ? after.bottom - Math.min(before.bottom, innerHeight) : after.top - before.top);
  };
}

/** Redraw, and give the reader back their scroll positions, their focus and their caret. */
function keepingPlace(redraw) {
  const focused = main.contains(document.activeElement) ? document.activeElement : null;
  const [findFocused, caret] = [focused && finderOf(focused), focused?.selectionStart];
  const holdAnchor = holderOf(anchorOfReader(focused));
  const scrolled = [...main.querySelectorAll(SCROLLERS)]
    .filter((one) => one.scrollWidth > one.clientWidth || one.scrollTop)
    .map((one) => [finderOf(one), one.scrollLeft, one.scrollTop]);
  // While it is empty, the browser would scroll to the top.
  main.style.minHeight = `${main.offsetHeight}px`;
  redraw();
  holdAnchor();
  drawWhatIsInView();
  for (const [find, left, top] of scrolled) find()?.scrollTo(left, top);
  holdAnchor();
  main.style.minHeight = "";
  const counterpart = findFocused?.();
  const control = counterpart?.matches(FOCUSABLE) ? counterpart : counterpart?.querySelector(FOCUSABLE);
  control?.focus({ preventScroll: true });
  if (caret != null && control?.type === "search") control.setSelectionRange(caret, caret);
}
