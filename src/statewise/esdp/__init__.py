"""Extended State Dependent Parameter modelling (Mindham, Tych and Chappell)."""
