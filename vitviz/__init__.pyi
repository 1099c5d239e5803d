from . import figures as figures
from .analysis.changes import head_changes as head_changes
from .analysis.embeddings import embedding_filters as embedding_filters
from .analysis.embeddings import position_similarity as position_similarity
from .analysis.head_stats import head_stats as head_stats
from .analysis.rollout import rollout as rollout
from .analysis.tables import read_table as read_table
from .core.trace import Trace as Trace
from .errors import AmbiguousError as AmbiguousError
from .errors import VitvizError as VitvizError
from .experiments.deletion import faithfulness as faithfulness
from .experiments.explain import explain as explain
from .experiments.head_effects import head_effects as head_effects
from .experiments.survey import survey as survey
from .experiments.walkthrough import walk_through as walk_through
from .models.loading import load as load
from .models.model import Model as Model
from .recipes.redo import redo as redo
from .recipes.saving import save as save
from .viewer.standalone import view as view
from .vocabulary import Point as Point

__version__: str
