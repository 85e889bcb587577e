# @package _global_
# What Caffe's GoogLeNet and its descendants expect: BGR levels less a mean for each channel.
min_size: 256
crop_size: 224
mean: [104, 117, 123]
