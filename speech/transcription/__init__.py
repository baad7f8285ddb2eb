"""Exported models: one movable folder that turns audio into text, without a manager or the recipe that made it."""
