"""Reports: described once as a `page.Page`, and then shown as HTML, in the terminal, as LaTeX and in wandb."""
