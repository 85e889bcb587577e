# @package _global_
# The usual recipe for training on ImageNet: RandomResizedCrop, a flip, and torchvision's RGB levels.
min_size: 256
crop_size: 224
scale: [0.08, 1]
antialias: true
channel_swap: [2, 1, 0]
mean: [123.675, 116.28, 103.53]
std: [58.395, 57.12, 57.375]
