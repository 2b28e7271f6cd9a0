"""Import from other products, and export."""

from factkeep.interchange.exporting import export_to
from factkeep.interchange.importing import import_from
from factkeep.interchange.report import ImportReport

__all__ = ["ImportReport", "export_to", "import_from"]
