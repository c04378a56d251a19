"""Converting captioned pictures in another layout into a contrast folder."""

from mvalign.contrasts.importing.conversion import Imported, import_folder

__all__ = ["Imported", "import_folder"]
