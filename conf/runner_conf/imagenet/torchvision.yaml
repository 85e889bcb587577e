# @package _global_
# What torchvision's ImageNet models expect: RGB, with its mean and std multiplied by 255.
min_size: 256
crop_size: 224
antialias: true
channel_swap: [2, 1, 0]
mean: [123.675, 116.28, 103.53]
std: [58.395, 57.12, 57.375]
