"""The one audit: costs, interventions, their intervals, and the rules of the verdict."""
