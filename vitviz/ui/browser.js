// Tells the server which browser and tab this is, and its width. The keys are random and stay in the storage of this
// origin, which no link, other site or other port of this host can read or write, as they could a cookie.

const randomKey = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");

function keyIn(storage) {
  try {
    return (window[storage].vitviz ??= randomKey());
  } catch {
    return randomKey(); // the browser blocks storage, so this visit ends with the page
  }
}

const keys = { browser: keyIn("localStorage"), tab: keyIn("sessionStorage") };

// Streamlit adds an entry to the history for each change of the URL. Only another page deserves one.
history.pushState = (state, unused, url) => {
  const staysOnPage = new URL(url, location.href).pathname === location.pathname;
  History.prototype[staysOnPage ? "replaceState" : "pushState"].call(history, state, unused, url);
};

// Plotly takes a tap for a click on what was last under the mouse, so a finger moves the mouse there first.
addEventListener(
  "pointerdown",
  ({ pointerType, target, clientX, clientY }) => {
    if (pointerType === "mouse" || !target.closest(".js-plotly-plot")) return;
    target.dispatchEvent(new MouseEvent("mousemove", { bubbles: true, clientX, clientY }));
  },
  { capture: true },
);

// A download takes the focus out of its dialog, which then hears no keys.
addEventListener(
  "keydown",
  (event) => {
    const dialog = event.target === document.body && [...document.querySelectorAll("[role=dialog]")].at(-1);
    if (!dialog) return;
    event.stopPropagation();
    dialog.focus();
    dialog.dispatchEvent(new KeyboardEvent("keydown", { key: event.key, bubbles: true }));
  },
  { capture: true },
);

export default function ({ data, setStateValue }) {
  if (data.asks) setStateValue("keys", { ...keys, width: innerWidth, at: Date.now() });
}
