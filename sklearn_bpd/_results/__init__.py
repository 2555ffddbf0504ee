"""The posterior summaries that a fit stores as named arrays, and the results derived from them."""
