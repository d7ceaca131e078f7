// A sortable, searchable table. Only one page of rows is in the document, so 100,000 stay quick.
"use strict";

const naturalOrder = new Intl.Collator("en", { numeric: true }).compare;

/**
 * A column is {title, value(row)}, and may have: `unit`, which makes it a figure; `show(row)`, which
 * returns text or an element; `numeric`; `meaning`, its tooltip. Text columns are searched.
 */
function dataTable(columns, rows, { pageSize = 20, noun = "row" } = {}) {
  const isNumeric = (column) => Boolean(column.unit || column.numeric);
  let sorted = rows;
  let matching = rows;
  let first = 0;

  const body = el("tbody");
  const position = el("span", { role: "status" });
  const search = el("input", { type: "search", placeholder: `Search ${noun}s`, ariaLabel: "Search", oninput: filter });
  const previous = el("button", { type: "button", onclick: () => showFrom(first - pageSize) }, "Previous");
  const next = el("button", { type: "button", onclick: () => showFrom(first + pageSize) }, "Next");
  const headings = columns.map((column, index) =>
    el(
      isNumeric(column) ? "th.number" : "th",
      { scope: "col", title: column.meaning ?? "" },
      el("button", { type: "button", onclick: () => sortBy(index) }, column.title),
    ),
  );

  function sortBy(index) {
    const column = columns[index];
    const current = headings[index].ariaSort;
    const descending = current ? current === "ascending" : isNumeric(column);
    for (const heading of headings) heading.ariaSort = null;
    headings[index].ariaSort = descending ? "descending" : "ascending";
    // Ranking the distinct values once spares most comparisons of text, which are slow.
    const byValue = groupBy(rows, (row) => column.value(row) ?? null);
    const values = [...byValue.keys()].filter((value) => value !== null);
    values.sort(isNumeric(column) ? (a, b) => a - b : naturalOrder);
    if (descending) values.reverse();
    // Unknown is neither small nor large, so it comes last both ways.
    sorted = [...values, null].flatMap((value) => byValue.get(value) ?? []);
    filter();
  }

  function filter() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const searched = columns.filter((column) => !isNumeric(column));
    const matches = (row) => {
      const text = searched
        .map((column) => column.value(row) ?? "")
        .join(" ")
        .toLowerCase();
      return words.every((word) => text.includes(word));
    };
    matching = words.length ? sorted.filter(matches) : sorted;
    showFrom(0);
  }

  function cell(column, row) {
    const value = column.value(row);
    const content =
      value == null ? MISSING : (column.show?.(row) ?? (column.unit ? readable(value, column.unit) : value));
    return el(isNumeric(column) ? "td.number" : "td", { title: value ?? "" }, content);
  }

  function showFrom(index) {
    first = index;
    const page = matching.slice(first, first + pageSize);
    body.replaceChildren(
      ...page.map((row) =>
        el(
          "tr",
          columns.map((column) => cell(column, row)),
        ),
      ),
    );
    const range = `${readable(first + 1, "count")}–${readable(first + page.length, "count")}`;
    position.textContent = page.length ? `${range} of ${counted(matching.length, noun)}` : `No ${noun} matches`;
    previous.disabled = first === 0;
    next.disabled = first + pageSize >= matching.length;
  }

  showFrom(0);
  return el(
    "div.card.table",
    rows.length > pageSize && el("div.table-tools", search, position, previous, next),
    el("div.scroller", el("table", el("thead", el("tr", headings)), body)),
  );
}

function textColumn(title, key) {
  return { title, value: (row) => row[key] };
}

function figureColumn(title, key, unit) {
  return { title, unit, value: (row) => row[key] };
}

function timeColumn(title, key) {
  return { title, numeric: true, value: (row) => row[key], show: (row) => utcTime(row[key]) };
}

function statusColumn(key = "status") {
  return { title: "Status", value: (row) => row[key], show: (row) => statusBadge(row[key]) };
}
