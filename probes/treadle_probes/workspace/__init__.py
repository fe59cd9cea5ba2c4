"""The workspace probe, which stands in for a factory loop."""

from treadle_probes.workspace.plugin import WorkspaceProbe

__all__ = ["WorkspaceProbe"]
