"""Pictures as people have them, into a model and back: any size, mode, orientation and common format."""

from mvalign.contrasts.pictures.formats import PICTURE_SUFFIXES, check_picture_path, save_picture
from mvalign.contrasts.pictures.modes import BACKDROP
from mvalign.contrasts.pictures.reading import MAX_PIXELS, Picture, Source, open_picture, read_picture
from mvalign.contrasts.pictures.scaling import fit
