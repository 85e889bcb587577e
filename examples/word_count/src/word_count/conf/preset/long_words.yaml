# @package _global_
min_length: 7
