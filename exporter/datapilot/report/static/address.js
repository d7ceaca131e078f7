// The view lives in the address's query, so that it can be sent, reloaded and gone back to.
"use strict";

const address = {
  parameters: new URLSearchParams(location.search),

  get: (key) => address.parameters.get(key),

  all: (key) => address.parameters.getAll(key),

  /** The parameter if it is one of the choices, or else the first of them. */
  oneOf: (key, choices) => (choices.includes(address.get(key)) ? address.get(key) : choices[0]),

  /** A list gives a key several times, and null removes it. A `minor` change is no step for the Back button. */
  set(changes, { minor = false } = {}) {
    const before = String(address.parameters);
    for (const [key, value] of Object.entries(changes)) {
      address.parameters.delete(key);
      for (const one of [value ?? []].flat()) address.parameters.append(key, one);
    }
    address.parameters.sort();
    const query = String(address.parameters);
    if (query === before) return;
    const url = new URL(location.href);
    url.search = query;
    // A reload would jump to the section that was last linked to, and not stay where the choice was made.
    if (!minor && !url.hash.startsWith("#run=")) url.hash = "";
    try {
      history[minor ? "replaceState" : "pushState"](null, "", url);
    } catch {
      // A notebook's frame may have no address of its own. The page then works without one.
    }
    dispatchEvent(new Event("addresschange"));
  },

  /** After Back or Forward. Returns whether the view is another. */
  readAgain() {
    const before = String(address.parameters);
    address.parameters = new URLSearchParams(location.search);
    return String(address.parameters) !== before;
  },
};
