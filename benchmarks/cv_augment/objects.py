"""Holds moved boxes and masks against torchvision's `transforms.v2`, under the peers' Python.

The cases come as JSON on standard input, as that Python may have no runner.
"""

import json
import sys

import torch
from torchvision import tv_tensors
from torchvision.transforms.v2 import functional as F

worst, pixels, differing, cases = 0.0, 0, 0, json.load(sys.stdin)
for case in cases:
    mask = tv_tensors.Mask(torch.tensor(case["mask"], dtype=torch.uint8))
    boxes = tv_tensors.BoundingBoxes(case["boxes"], format="XYXY", canvas_size=mask.shape)
    crop, side, moved = case["crop"], case["side"], []
    for each in (boxes, mask):
        if "width" in crop:
            each = F.crop(each, crop["y"], crop["x"], crop["height"], crop["width"])
        size = [side, side] if "width" in crop else case["scaled"][::-1]
        if each.dtype == torch.uint8:  # Its own resize of a mask takes corners, not centres.
            exact = F.resize_image(each[None], size, F.InterpolationMode.NEAREST_EXACT)
            each = tv_tensors.Mask(exact[0])
        else:
            each = F.resize(each, size)
        each = each if "width" in crop else F.crop(each, crop["y"], crop["x"], side, side)
        moved.append(F.horizontal_flip(each) if crop["flip"] else each)
    kept, _ = F.sanitize_bounding_boxes(moved[0], min_size=1e-3, min_area=0)
    ours = torch.tensor(case["moved_boxes"]).reshape(-1, 4)
    assert kept.shape == ours.shape, case["crop"]
    worst = max([worst, *(kept - ours).abs().flatten().tolist()])
    pixels += moved[1].numel()
    differing += int((moved[1] != torch.tensor(case["moved_mask"])).sum())
print(f"\nIn {len(cases)} crops, the same boxes are kept as by torchvision's transforms.v2,")
print(f"at most {worst:.4f} pixels apart, and {differing / pixels:.3%} of the masks' pixels differ")
