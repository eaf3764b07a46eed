from .design import Design as Design
from .images import image_files as image_files
from .images import read_image as read_image
from .tables import read_table as read_table
