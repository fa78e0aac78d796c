"""Times Vicinal beside other libraries. Run it with `./dev bench`."""
