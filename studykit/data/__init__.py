"""Named data sets."""

from studykit.data.digits import fashion_mnist, mnist, mnist_sample

__all__ = ["fashion_mnist", "mnist", "mnist_sample"]
