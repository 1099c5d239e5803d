"""Matplotlib figures, ready for print. Each is declared in `vitviz.views`.

Every function takes `width`, `font_size`, `dpi`, `title`, `text` and `bare`. Those that draw maps also take
`smooth`, `opacity`, `cmap`, `scale`, `log`, `clip` and `outline`. See docs/figures.md.
"""

from vitviz.views.chosen_heads import chosen_heads as chosen_heads
from vitviz.views.cross import cross as cross
from vitviz.views.deletion import deletion_curves as deletion_curves
from vitviz.views.depth import distance as distance
from vitviz.views.effects import head_effects as head_effects
from vitviz.views.embeddings import embedding_filters as embedding_filters
from vitviz.views.embeddings import inspection as inspection
from vitviz.views.embeddings import position_similarity as position_similarity
from vitviz.views.heads import heads as heads
from vitviz.views.overlay import overlay as overlay
from vitviz.views.rollout import buildup as buildup
from vitviz.views.rollout import rollout as rollout
