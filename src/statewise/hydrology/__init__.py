"""The equations of conceptual rainfall-runoff models, each written once for floats and for SIMD lanes."""
