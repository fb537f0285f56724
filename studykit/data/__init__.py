"""Named data sets."""

from studykit.data.digits import mnist_sample

__all__ = ["mnist_sample"]
