"""Metadata requests under which `transform` and `predict` may decline what `fit` requests."""

from typing import Any

from sklearn.utils.metadata_routing import MetadataRequest


class FitFirstRequest(MetadataRequest):
    """A request in which `fit_transform` and `fit_predict` receive the metadata of `fit`.

    By default, scikit-learn combines the requests of the two methods that such a composite method
    calls, and raises an error if they differ.
    """

    def __init__(self, request: MetadataRequest) -> None:
        self.__dict__.update(vars(request))

    @property
    def fit_transform(self) -> Any:
        """The request of `fit`."""
        return self.fit

    fit_predict = fit_transform

    def __sklearn_clone__(self) -> FitFirstRequest:
        return FitFirstRequest(super().__sklearn_clone__())
