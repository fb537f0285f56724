"""Named data sets, and seeded draws from them."""

from studykit.data.digits import IMAGES, TITLES, fashion_mnist, mnist, mnist_sample
from studykit.data.exams import exam_file
from studykit.data.sites import CREDITS, wrist_seconds
from studykit.data.splits import split_images
from studykit.data.styles import object_styles

__all__ = [
    "CREDITS",
    "IMAGES",
    "TITLES",
    "exam_file",
    "fashion_mnist",
    "mnist",
    "mnist_sample",
    "object_styles",
    "split_images",
    "wrist_seconds",
]
