from ._palette import before_after as before_after
from ._palette import color_space as color_space
from ._palette import palette_strip as palette_strip
