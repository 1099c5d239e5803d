"""Matplotlib figures, ready for print. Each is declared in `vitviz.views`.

Every function takes the options of `vitviz.options.Page`, and those that draw maps also those of `Display`.
docs/figures.md is their gallery.
"""

from vitviz.views.any_maps import grid as grid
from vitviz.views.any_maps import overlay as overlay
from vitviz.views.averages import averages as averages
from vitviz.views.cases import cases as cases
from vitviz.views.chosen_heads import chosen_heads as chosen_heads
from vitviz.views.cka import cka as cka
from vitviz.views.cross import cross as cross
from vitviz.views.deletion import deletion_curves as deletion_curves
from vitviz.views.depth import distance as distance
from vitviz.views.effects import head_effects as head_effects
from vitviz.views.embeddings import embedding_filters as embedding_filters
from vitviz.views.embeddings import inspection as inspection
from vitviz.views.embeddings import position_similarity as position_similarity
from vitviz.views.evidence import evidence as evidence
from vitviz.views.grid import Column as Column
from vitviz.views.heads import heads as heads
from vitviz.views.norms import norms as norms
from vitviz.views.norms import norms_by_layer as norms_by_layer
from vitviz.views.object_heads import object_heads as object_heads
from vitviz.views.patch_classes import patch_classes as patch_classes
from vitviz.views.patterns import patterns as patterns
from vitviz.views.pca import pca as pca
from vitviz.views.readings import readings as readings
from vitviz.views.rollout import buildup as buildup
from vitviz.views.rollout import rollout as rollout
from vitviz.views.scores import score_table as score_table
from vitviz.views.scores import scores as scores
from vitviz.views.similarity import similarity as similarity
