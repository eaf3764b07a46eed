from . import stimuli as stimuli
from .errors import RepscopeError as RepscopeError
from .results import open as open
from .results import save as save
from .results import settings as settings
from .results import table as table
from .stimuli.design import Design as Design
