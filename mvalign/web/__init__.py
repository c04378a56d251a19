"""The playground: a Gradio page over an `Editor`."""
