"""Several fits as one: by their evidence, or by how they did on steps that they were not fitted on."""

from statewise.pooling.average import Average, average
from statewise.pooling.committee import Committee
from statewise.pooling.pool import Pool

__all__ = ["Average", "Committee", "Pool", "average"]
