"""Probes show that the guarantees hold on a given agent CLI. To write one, see `treadle_probes.probe`."""
