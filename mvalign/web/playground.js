// A file that is dropped or pasted anywhere goes to the upload button. Gradio's own drop zone would lose it, if an
// edit ended while it was being sent.
function upload(event, transfer) {
  if (transfer?.files.length) {
    event.preventDefault();
    const input = document.querySelector("input[type=file][data-testid$=upload-button]");
    input.files = transfer.files;
    input.dispatchEvent(new Event("change", { bubbles: true }));
  }
}
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => upload(event, event.dataTransfer), { capture: true });
document.addEventListener("paste", (event) => upload(event, event.clipboardData));

// A second click closes a dropdown.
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
