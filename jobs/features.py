"""Jobs that turn audio into datasets."""

from sisyphus import tk

from dimflow.jobs.base import ONE_CORE, DimflowJob, Resources
from dimflow.speech.corpus import read_corpus
from dimflow.speech.features import LogMel
from dimflow.speech.units import load_units


class ExtractFeaturesJob(DimflowJob):
    """Write a corpus as an HDF dataset: features under "data" and, given `units`, labels under "classes"."""

    def __init__(
        self,
        *,
        corpus: tk.Path,
        features: LogMel,
        units: tk.Path | None = None,
        speed: float = 1.0,
        resources: Resources = ONE_CORE,
    ) -> None:
        self.corpus, self.features, self.units, self.speed, self.resources = corpus, features, units, speed, resources
        self.out_hdf = self.output_path("features.hdf")

    def run(self) -> None:
        from dimflow.speech.extraction import write_features

        units = None if self.units is None else load_units(self.units.get_path())
        utterances = read_corpus(self.corpus.get_path())
        write_features(self.out_hdf.get_path(), utterances, self.features, units=units, speed=self.speed)
