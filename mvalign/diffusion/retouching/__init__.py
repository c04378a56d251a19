"""The twin of photographs and renders: it decides at a small size, and applies at full size. See docs/photographs.md."""
