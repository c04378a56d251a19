// Two ways in which Gradio's dropdowns stay open.

// A second click closes one.
document.addEventListener("mousedown", (event) => {
  const box = event.target.closest(".secondary-wrap")?.querySelector("[role=combobox]:focus");
  if (box?.ariaExpanded === "true") {
    event.preventDefault();
    box.blur();
  }
});

// Tab or Shift+Tab leaves one. Gradio would open it again after it has lost the focus, and then nothing closes it.
document.addEventListener(
  "keydown",
  (event) => {
    if (["Tab", "Shift"].includes(event.key) && event.target.role === "combobox") {
      event.stopPropagation();
      document.querySelectorAll("[role=listbox]").forEach((list) => (list.tabIndex = -1));
    }
  },
  { capture: true },
);
