"""What a model relies on, and what that costs. It decides; `report` only draws."""
