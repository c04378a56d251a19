"""Counterfactuals turned on world models (`blame`) and on agents (`audit`)."""
