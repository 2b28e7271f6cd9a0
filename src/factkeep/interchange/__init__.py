"""Import from other products, and export."""

from factkeep.domain.imports import ImportReport
from factkeep.interchange.exporting import export_to
from factkeep.interchange.importing import import_from

__all__ = ["ImportReport", "export_to", "import_from"]
