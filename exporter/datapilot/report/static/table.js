// A sortable, searchable table. Only one page of rows is in the document, so 100,000 stay quick.
"use strict";

const naturalOrder = new Intl.Collator("en", { numeric: true }).compare;

/**
 * A column is {title, value(row)}, and may have: `unit`, which makes it a figure; `show(row)`, which
 * returns text or an element; `numeric`; `meaning`, its tooltip; `saved`, its columns in a CSV file as
 * {title: value(row)}; and `hidden`, for one that is only saved. Text columns are searched.
 * The search, the order and the page are in the address, under the table's `name`.
 */
function dataTable(allColumns, rows, { pageSize = 20, noun = "row", name = `${noun}s`, searchable = false } = {}) {
  const columns = allColumns.filter(({ hidden }) => !hidden);
  const isNumeric = (column) => Boolean(column.unit || column.numeric);
  const hasTools = searchable || rows.length > pageSize;
  const remember = (changes) => {
    const named = Object.entries(changes).map(([key, value]) => [`${name}.${key}`, value || null]);
    address.set(Object.fromEntries(named), { minor: true });
  };
  let sorted = rows;
  let matching = rows;
  let first = 0;

  const body = el("tbody");
  const position = el("span", { role: "status" });
  const search = el("input", {
    type: "search",
    placeholder: `Search ${noun}s`,
    ariaLabel: "Search",
    oninput: onSearch,
  });
  const previous = el("button", { type: "button", onclick: () => turnTo(first - pageSize) }, "Previous");
  const next = el("button", { type: "button", onclick: () => turnTo(first + pageSize) }, "Next");
  const headings = columns.map((column, index) =>
    el(
      isNumeric(column) ? "th.number" : "th",
      { scope: "col", title: column.meaning ?? "" },
      el("button", { type: "button", onclick: () => onSort(index) }, column.title),
    ),
  );

  function onSearch() {
    filter();
    remember({ search: search.value });
    turnTo(0);
  }

  function onSort(index) {
    const current = headings[index].ariaSort;
    const descending = current ? current === "ascending" : isNumeric(columns[index]);
    sortBy(index, descending);
    filter();
    remember({ sort: `${descending ? "-" : ""}${columns[index].title}` });
    turnTo(0);
  }

  function turnTo(index) {
    const used = document.activeElement;
    showFrom(index);
    remember({ from: index });
    // A button that is disabled would leave the keyboard nowhere.
    if (used.disabled) (used === next ? previous : next).focus();
  }

  function sortBy(index, descending) {
    const column = columns[index];
    for (const heading of headings) heading.ariaSort = null;
    headings[index].ariaSort = descending ? "descending" : "ascending";
    // Ranking the distinct values once spares most comparisons of text, which are slow.
    const byValue = groupBy(rows, (row) => column.value(row) ?? null);
    const values = [...byValue.keys()].filter((value) => value !== null);
    values.sort(isNumeric(column) ? (a, b) => a - b : naturalOrder);
    if (descending) values.reverse();
    // Unknown is neither small nor large, so it comes last both ways.
    sorted = [...values, null].flatMap((value) => byValue.get(value) ?? []);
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
  }

  function cell(column, row) {
    return el(isNumeric(column) ? "td.number" : "td", { title: column.value(row) ?? "" }, cellContent(column, row));
  }

  function showFrom(index) {
    first = index;
    const shown = matching.slice(first, first + pageSize);
    body.replaceChildren(
      ...shown.map((row) =>
        el(
          "tr",
          columns.map((column) => cell(column, row)),
        ),
      ),
    );
    const range = `${readable(first + 1, "count")}–${readable(first + shown.length, "count")}`;
    position.textContent = shown.length ? `${range} of ${counted(matching.length, noun)}` : `No ${noun} matches`;
    previous.disabled = first === 0;
    next.disabled = first + pageSize >= matching.length;
  }

  const order = address.get(`${name}.sort`);
  const ordering = columns.findIndex(({ title }) => [title, `-${title}`].includes(order));
  if (ordering >= 0) sortBy(ordering, order !== columns[ordering].title);
  search.value = (hasTools && address.get(`${name}.search`)) || "";
  filter();
  const from = Math.floor(address.get(`${name}.from`) / pageSize) * pageSize;
  showFrom(from > 0 && from < matching.length ? from : 0);

  const save = saveButton("csv", () => saveCsv(name, allColumns, matching));
  return el(
    "div.card.table",
    hasTools && el("div.table-tools", search, position, previous, next, save),
    // Its headings are buttons, so the keyboard can scroll it.
    el("div.scroller", el("table", el("thead", el("tr", headings)), body)),
    !hasTools && el("div.table-foot", save),
  );
}

function cellContent(column, row) {
  const value = column.value(row);
  return value == null ? MISSING : (column.show?.(row) ?? (column.unit ? readable(value, column.unit) : value));
}

function textColumn(title, key) {
  return { title, value: (row) => row[key] };
}

function figureColumn(title, key, unit) {
  return { title, unit, value: (row) => row[key] };
}

function timeColumn(title, key) {
  const saved = { [title]: (row) => isoTime(row[key]) };
  return { title, numeric: true, value: (row) => row[key], show: (row) => utcTime(row[key]), saved };
}

function statusColumn(key = "status") {
  return { title: "Status", value: (row) => row[key], show: (row) => statusBadge(row[key]) };
}
