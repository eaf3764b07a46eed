from .page import write_report as write_report
from .plots import curves as curves
from .plots import depth as depth
from .units import gallery as gallery
from .units import paths as paths
from .units import subspace as subspace
