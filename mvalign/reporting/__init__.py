"""Reports: described once as a `page.Page`, then written as HTML and logged to wandb by a `tracking.Tracker`."""
