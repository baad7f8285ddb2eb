"""The AN4 systems with the three seeds whose results the manual gives. The first is that of config/an4.py."""

from config.an4 import an4_folder, an4_systems
from dimflow.recipe.corpora import an4


def py() -> None:
    if folder := an4_folder():
        for seed in (1, 2, 3):
            an4_systems(f"an4-seed{seed}", an4(folder), folder.join_right("etc/an4.dic"), seed=seed)
