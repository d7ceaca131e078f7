// A file has no server to ask, so #run=NAME opens the outline that it carries, over the page.
"use strict";

function openRunsInPlace(dialog) {
  let outlines;
  let openedHere = false;
  const follow = (event) => {
    const run = location.hash.startsWith("#run=") && (outlines ??= pageData("run-data")).runs[location.hash];
    if (!run) return dialog.close();
    openedHere = Boolean(event);
    replaceContent(document.getElementById("run"), runView(run, outlines.legend));
    if (!dialog.open) dialog.showModal();
    dialog.scrollTop = 0;
  };
  dialog.onclick = ({ target }) => {
    if (target === dialog || target.matches(".close")) dialog.close();
  };
  dialog.onclose = () => {
    if (!location.hash.startsWith("#run=")) return;
    if (openedHere) history.back();
    else history.replaceState(null, "", location.href.split("#")[0]);
  };
  addEventListener("hashchange", follow);
  follow();
}

openRunsInPlace(document.getElementById("run-dialog"));
