"""`treadle init` and `treadle doctor`."""
