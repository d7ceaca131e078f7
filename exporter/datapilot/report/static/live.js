// Pages that the exporter serves follow the ledger. A file stays as it was written.
"use strict";

const POLL_MILLISECONDS = 3000;
// A page that is slow to make is asked for less often, so that watching it takes little of the exporter's time.
const REST_PER_WORK = 15;
const TYPING_MILLISECONDS = 300;

const stamp = () => main.querySelector("footer").dataset;
const isLive = "edition" in stamp();
// The reader's clock may be off, so time goes by the exporter's.
const clockOffset = stamp().now - Date.now() / 1000;

function now() {
  return isLive ? Date.now() / 1000 + clockOffset : Number(stamp().now);
}

/** The time since a moment, which keeps counting on a live page. */
function elapsedSince(moment) {
  return el("span", { data: { since: moment } }, readable(Math.floor(now() - moment), "seconds"));
}

function announce(...content) {
  replaceContent(document.getElementById("notice"), content);
}

/** This page again. Given the `edition` that the reader has, the exporter answers 204 if it has no newer one. */
function fetchPage({ edition, method = "GET" }) {
  const headers = edition ? { "Datapilot-Edition": edition } : {};
  return fetch(location.origin + location.pathname + location.search, { method, headers, cache: "no-store" });
}

/** Drawing again would take away a drag, an open list or a selection. */
function isReaderBusy() {
  const isListOpen = CSS.supports("selector(:open)") && main.querySelector("select:open");
  return Boolean(isListOpen || document.querySelector("main :active, .dragcover") || !getSelection().isCollapsed);
}

/** `askedOfServer(data)` names the parameters that change the page's data, and not only how it is drawn. */
function followLedger(askedOfServer) {
  const question = () => JSON.stringify(askedOfServer(page.data).map(address.all));
  let answered = question();
  let timer;
  let latest = 0;

  function schedule(milliseconds) {
    clearTimeout(timer);
    timer = setTimeout(refresh, milliseconds);
  }

  async function refresh() {
    const [asked, turn, began] = [question(), ++latest, performance.now()];
    const isNewQuestion = asked !== answered;
    if (!isNewQuestion && (document.hidden || isReaderBusy())) return schedule(POLL_MILLISECONDS);
    let text = null;
    let problem = null;
    try {
      const response = await fetchPage({ edition: !isNewQuestion && stamp().edition });
      text = await response.text();
      if (!response.ok) problem = text;
    } catch {
      problem = "The exporter does not answer.";
    }
    if (turn !== latest) return;
    announce(problem && `${problem} This page shows the ledger as it was at ${utcTime(stamp().now)} UTC.`);
    if (text && !problem && (isNewQuestion || !isReaderBusy())) {
      page.adopt(new DOMParser().parseFromString(text, "text/html"));
      answered = asked;
      page.redraw();
    }
    const rest = Math.max(POLL_MILLISECONDS, REST_PER_WORK * (performance.now() - began));
    schedule(problem || question() === answered ? Math.min(rest, 60_000) : TYPING_MILLISECONDS);
  }

  for (const event of ["addresschange", "popstate"]) {
    addEventListener(event, () => question() !== answered && schedule(TYPING_MILLISECONDS));
  }
  setInterval(() => {
    for (const counter of main.querySelectorAll("[data-since]"))
      counter.replaceWith(elapsedSince(counter.dataset.since));
  }, 1000);
  schedule(POLL_MILLISECONDS);
}
