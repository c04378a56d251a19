"""The game's pixel art, as text. Everything faces right; `palette` says what each letter paints."""
