"""The transform, step by step with OpenCV and numpy."""

import cv2
import numpy as np


def resized(data, min_size=256, color=True):
    flag = cv2.IMREAD_COLOR if color else cv2.IMREAD_GRAYSCALE
    image = cv2.imdecode(np.frombuffer(data, np.uint8), flag)
    height, width = image.shape[:2]
    size = [round(side * min_size / min(width, height)) for side in (width, height)]
    return np.atleast_3d(cv2.resize(image, size, interpolation=cv2.INTER_CUBIC))


def cropped(image, side=224, x=None, y=None, flip=False):
    if x is None:
        x, y = (image.shape[1] - side) // 2, (image.shape[0] - side) // 2
    return image[y : y + side, x : x + side][:, :: -1 if flip else 1].astype(np.float32)


def distance(one, other):
    """In levels, on average."""
    assert one.shape == other.shape
    return np.abs(one.astype(float) - other).mean()
