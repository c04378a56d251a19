"""The twin of photographs and renders: it decides small, and applies at full size. See docs/photographs.md."""
