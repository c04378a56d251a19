"""Converting captioned pictures in another layout into a contrast folder."""
